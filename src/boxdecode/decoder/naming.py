"""Class names: which a model has, and the options that speak of classes by name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from boxdecode import checks
from boxdecode.errors import BoxDecodeError
from boxdecode.options import CLASS_OPTIONS, COCO, ListedNames
from boxdecode.planning.admission import shows_classes
from boxdecode.planning.plan import Plan, check_inference
from boxdecode.results import coco

Names = dict[int, str] | None

# The id of each of COCO's names, by a model's class count and whether class 0 is its background.
_COCO_IDS = {
    (80, False): range(80),
    (81, True): range(1, 81),
    (90, False): [category - 1 for category in coco.CATEGORY_IDS],
    (91, False): coco.CATEGORY_IDS,
    (91, True): coco.CATEGORY_IDS,
}
# Selected rows do not show their class count. These publishers keep to one for COCO.
_COCO_COUNTS = {"ultralytics": 80, "yolov7": 80, "yolonas": 80, "ssd": 90, "efficientdet": 90}


def _coco_names(plan: Plan, count: int | None) -> dict[int, str]:
    if count is None:
        reason = "COCO's classes are numbered in several ways, and these rows do not show which"
        mend = "give num_classes: 80, or for ids with gaps 90 (person is 0) or 91 (person is 1)"
        raise BoxDecodeError("names", f"{reason}; {mend}")
    if count == 1 and plan.params.keypoints == 17 and any(task.name == "keypoints" for task in plan.tasks):
        return {0: coco.NAMES[0]}
    ids = _COCO_IDS.get((count, plan.recipe.background == 0))
    if ids is None:
        raise checks.refusal("names", COCO, f"the model's {count} classes are not COCO's; give its own names")
    return dict(zip(ids, coco.NAMES, strict=True))


def _checked_names(names: Any, plan: Plan, export: str | None) -> Names:
    """A list must name every class, and may name a trailing background too. A dict may skip ids."""
    if not names:
        return None
    count = plan.params.num_classes
    if names == COCO:
        return _coco_names(plan, count if shows_classes(plan.params) else _COCO_COUNTS.get(export or ""))
    # RetinaFace's background is read last, but its users would list it first.
    has_background_last = (
        plan.recipe.background == count and plan.recipe.levels[0].channels["scores"].step > 0
    )
    end, most = max(names) + 1, count + has_background_last
    is_short_list = isinstance(names, ListedNames) and end < count
    if shows_classes(plan.params) and (end > most or is_short_list):
        raise BoxDecodeError("names", f"got {end} names for {count} classes; give one for each class")
    return dict(names)


def _ids(field: str, label: int | str, names: Names) -> list[int]:
    """Several classes may share a name."""
    if not isinstance(label, str):
        return [label]
    if not names:
        raise checks.refusal(field, label, f'the classes have no names; give names, such as "{COCO}", or ids')
    if ids := [index for index, name in names.items() if name == label]:
        return ids
    nearest = " or ".join(map(repr, checks.nearest(label, set(names.values()))))
    raise checks.refusal(field, label, f"no class has that name; is it {nearest}?")


def _by_id(field: str, labels: Any, names: Names) -> Any:
    if not isinstance(labels, Mapping):
        return [index for label in labels for index in _ids(field, label, names)]
    scores: dict[int, float] = {}
    for label, score in labels.items():
        for index in _ids(field, label, names):
            if scores.setdefault(index, score) != score:
                raise checks.refusal(field, label, f"class {index} has {scores[index]} already; give it once")
    return scores


def without_classes(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings for a first plan, which shows what the names are."""
    return {name: value for name, value in settings.items() if name not in CLASS_OPTIONS}


def with_classes(
    plan: Plan, settings: Mapping[str, Any], names: Any, export: str | None
) -> tuple[Plan, Names]:
    """The plan with the settings that `without_classes` left out, and its names."""
    names = _checked_names(names, plan, export)
    by_id = {name: _by_id(name, settings[name], names) for name in CLASS_OPTIONS if name in settings}
    if by_id:
        plan = check_inference(plan.inputs, None, replace(plan.params, **by_id))
    return plan, names
