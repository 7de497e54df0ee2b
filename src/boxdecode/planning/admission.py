"""The rules for settings that every profile shares."""

from dataclasses import fields
from typing import Any

from boxdecode import checks
from boxdecode.declaring import CLASS_LIMIT
from boxdecode.enums import Mode, Profile
from boxdecode.families import FAMILIES
from boxdecode.families.recipe import refuse_on_device
from boxdecode.options import CLASS_OPTIONS
from boxdecode.params import Params, checked_params
from boxdecode.tasks import ALL_TASKS, OWN_TASKS, TASKS
from boxdecode.tasks.base import TaskPlan

ANY_CLASSES = CLASS_LIMIT  # `num_classes` for selected rows, which do not show it
DEVICE_CLASSES = 336
_OWNERS: list[Any] = [*FAMILIES.values(), *ALL_TASKS]
_OWNED_OPTIONS = {option for owner in _OWNERS for option in owner.options}


def tasks_of(params: Params) -> tuple[type[TaskPlan], ...]:
    return (OWN_TASKS[params.profile],) if params.profile in OWN_TASKS else TASKS[params.task]


def foreign_options(params: Params) -> set[str]:
    """The fields that belong to other profiles and tasks."""
    owners: list[Any] = [FAMILIES[params.profile], *tasks_of(params)]
    return _OWNED_OPTIONS.difference(*(owner.options for owner in owners))


def _refuse_foreign_options(params: Params) -> None:
    foreign = foreign_options(params)
    for field in fields(params):
        value = getattr(params, field.name)
        is_set = value is not None if field.default is None else value != field.default
        if field.name in foreign and is_set:
            rule = f"{params.profile} has no such setting for {params.task}, so leave it out"
            raise checks.refusal(field.name, value, rule)


def checked_settings(given: Any) -> Params:
    """A copy with every plain setting checked and in one form."""
    if not isinstance(given, Params):
        raise checks.refusal("params", given, "give a Params")
    params = checked_params(given)
    family = FAMILIES[params.profile]
    if checks.choice("task", params.task, family.tasks + family.general_tasks) in family.general_tasks:
        refuse_on_device(params, "task", f"got {params.task}; {params.profile} cannot do that on the device")
    _refuse_foreign_options(params)
    if params.score_activation:
        checks.choice("score_activation", params.score_activation, family.activations)
    for name in CLASS_OPTIONS:
        for label in getattr(params, name) or ():
            checks.whole(name, label, 0, params.num_classes - 1)
    if params.transform and params.original_image_size not in (None, params.transform.image_size):
        rule = f"the transform is for {params.transform.image_size}, so leave one of them out"
        raise checks.refusal("original_image_size", params.original_image_size, rule)
    if params.num_classes > DEVICE_CLASSES:
        refuse_on_device(
            params, "num_classes", f"got {params.num_classes}; the device takes up to {DEVICE_CLASSES}"
        )
    return params


def shows_classes(params: Params) -> bool:
    """For selected rows, `num_classes` may be no more than a limit."""
    limit = DEVICE_CLASSES if params.mode == Mode.DEVICE else ANY_CLASSES
    return params.profile != Profile.SELECTED_V1 or params.num_classes not in (limit, ANY_CLASSES)
