"""Give each head's ports their roles."""

from collections.abc import Sequence
from typing import Any

from boxdecode import checks
from boxdecode.errors import BoxDecodeError
from boxdecode.families.recipe import Roles, refuse_on_device
from boxdecode.params import Head, Params
from boxdecode.tasks.base import TaskPlan
from boxdecode.tensors.port import Channels, Port


def _task_ports(field: str, head: Head, params: Params, count: int) -> Sequence[Any]:
    """One for each of the `count` tasks that have channels. None is the scores' port."""
    given = head.auxiliary_input
    if given is not None and not count:
        raise checks.refusal(
            "task", str(params.task), "a head has an auxiliary_input; give the task that reads it"
        )
    if given is None or (count < 2 and not isinstance(given, Sequence)):
        return [given] * count
    return checks.items(f"{field}.auxiliary_input", given, f"a port for each of its {count} tasks", count)


def _roles(field: str, head: Any, params: Params, ports: Sequence[Port], tasks: Sequence[TaskPlan]) -> Roles:
    if not isinstance(head, Head):
        raise checks.refusal(field, head, "give a Head")

    def port(name: str, index: Any) -> Port:
        return ports[checks.whole(f"{field}.{name}_input", index, 0, len(ports) - 1)]

    named = {"boxes": port("boxes", head.boxes_input), "scores": port("scores", head.scores_input)}
    if head.extra_input is not None:
        named["extra"] = port("extra", head.extra_input)
    if head.sizes_input is not None:
        named["sizes"] = port("sizes", head.sizes_input)
    if head.bound_input is not None:
        named["bound"] = port("bound", head.bound_input)
    readers = {task.role: task for task in tasks if task.role}
    for role, index in zip(readers, _task_ports(field, head, params, len(readers)), strict=True):
        named[role] = named["scores"] if index is None else port("auxiliary", index)
    boxes, roles = named["boxes"], {}
    for role, one in named.items():
        if one.grid != boxes.grid:
            rule = f"{boxes.field}, in the same head, has {boxes.grid}; check the ports and the axis order"
            raise BoxDecodeError(one.field, f"got a grid of {one.grid}; {rule}")
        if one.dtype != boxes.dtype and role != "bound":
            refuse_on_device(
                params, one.field, f"got {one.dtype}; {boxes.field}, in the same head, is {boxes.dtype}"
            )
        is_own = list(named.values()).count(one) == 1
        if role in readers and not is_own:
            refuse_on_device(
                params, "heads", f"for {params.task}, each head needs an auxiliary_input of its own"
            )
        count = readers[role].width(one if is_own else None) if role in readers else int(role == "bound")
        roles[role] = Channels(one, count=count)
    return roles


def checked_heads(params: Params, ports: Sequence[Port], tasks: Sequence[TaskPlan]) -> list[Roles]:
    """Every port serves exactly one head, or one task."""
    if not params.heads:
        raise BoxDecodeError("heads", "got none; give a Head for each level")
    heads = []
    users = {port.index: task.options[0] for task in tasks for port in task.ports}
    for number, given in enumerate(params.heads):
        field = f"heads[{number}]"
        heads.append(_roles(field, given, params, ports, tasks))
        for index in (channels.port.index for channels in heads[-1].values()):
            if users.setdefault(index, field) != field:
                raise BoxDecodeError(
                    field, f"got port {index}, which {users[index]} has too; give each its own"
                )
    for port in ports:
        if port.index not in users:
            raise BoxDecodeError(port.field, "no head names this port; name it in a Head, or leave it out")
    return heads
