"""The words in which a form names its tensors' columns, and how wide each of them is."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import permutations, product
from typing import Any

from boxdecode import checks
from boxdecode.conventions import BOX_WORDS, SKIPPED
from boxdecode.enums import Task
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.outputs import Output
from boxdecode.exports.part import Part
from boxdecode.exports.reading import Choices, Columns
from boxdecode.options import Options
from boxdecode.tasks import TASK_ROLES, TASKS
from boxdecode.tasks.pose import Keypoints

Words = tuple[str, ...]  # one tensor's columns
Widths = tuple[int, ...]

COCO_KEYPOINTS = 17
USUAL_BINS = (16, 1, 17, 8)
_OPTIONAL = (("extras",), ("sum",))  # A tensor of only these may be absent.
_TASKS_BY_ROLES = {frozenset(task.role for task in tasks): name for name, tasks in TASKS.items()}
_ROLES = {
    **dict.fromkeys([*BOX_WORDS, "distances", "offsets"], ("boxes",)),
    **dict.fromkeys(["classes", "score"], ("scores",)),
    "objectness": ("objectness",),
    "class": ("class_ids",),
    **{role: (role,) for role in TASK_ROLES},
}


def parsed(tensors: Any, known: Collection[str]) -> tuple[Words, ...]:
    """Commas part the tensors, and spaces the columns of each."""
    if not isinstance(tensors, str):
        raise checks.refusal("tensors", tensors, 'give a string, such as "x1 y1 x2 y2, score, class"')
    declared = tuple(tuple(tensor.split()) for tensor in tensors.split(","))
    for word, times in Counter(word for words in declared for word in words or ("",)).items():
        if word != SKIPPED and (word not in known or times > 1):
            raise checks.refusal(
                "tensors", word, f"give each of these at most once: {', '.join(sorted(known))}"
            )
    return declared


def with_count(
    declared: Sequence[Words], count: int, options: Options, basis: Part | None
) -> Iterator[list[Words]]:
    """The declared tensors, less any optional ones, where that leaves this many. Extras get their role."""
    role = "coefficients" if basis else "angle" if options.task == Task.ORIENTED else "keypoints"
    for kept in product(*([words, None] if words in _OPTIONAL else [words] for words in declared)):
        if len(present := [words for words in kept if words]) == count:
            yield [tuple(role if word == "extras" else word for word in words) for words in present]


def expects_keypoints(options: Options) -> bool:
    return Keypoints in TASKS[options.task] if options.task else bool(options.keypoints)


def _open_word(words: Words, options: Options) -> str | None:
    """The one that takes whatever channels the others leave."""
    order = ["distances", "classes"] if options.num_classes else ["classes", "distances"]
    if "classes" not in words or (options.num_classes and expects_keypoints(options)):
        order.insert(1 if "distances" in words else 0, "keypoints")
    return next((word for word in order if word in words), None)


def widths_of(words: Words, channels: int, options: Options, basis: Part | None) -> Iterator[Widths]:
    """Each way to share a tensor's channels among its words."""
    usual = {
        "distances": [4 * bins for bins in USUAL_BINS],
        "offsets": [4],
        "classes": [options.num_classes or 0],
        "keypoints": [3 * (options.keypoints or COCO_KEYPOINTS) * expects_keypoints(options)],
        "coefficients": [basis.channels if basis else 0],
    }
    open_word = _open_word(words, options)
    for others in product(*([0] if word == open_word else usual.get(word, [1]) for word in words)):
        left = channels - sum(others)
        least = {None: left if left == 0 else channels + 1, "keypoints": 0, "distances": 4}.get(open_word, 1)
        if left >= least and not (open_word == "distances" and left % 4):
            yield tuple(
                left if word == open_word else width for word, width in zip(words, others, strict=True)
            )


def may_hold(output: Output, words: Words) -> bool:
    return output.may_be(*(role for word in words for role in _ROLES.get(word, ())))


def arrangements(
    parts: Sequence[Part], tensors: Sequence[Words], channels: Sequence[int]
) -> list[list[Part]]:
    """Each order of the parts in which they are these tensors, with these channels."""
    return [
        list(order)
        for order in permutations(parts)
        if all(
            part.channels == count and may_hold(part.output, words)
            for part, words, count in zip(order, tensors, channels, strict=True)
        )
    ]


def cut_up(parts: Sequence[Part], tensors: Sequence[Words], widths: Sequence[Widths]) -> Columns:
    """A part for each word, but one called "box" for all from the box's first word to its last."""
    columns = {}
    for part, words, sizes in zip(parts, tensors, widths, strict=True):
        start, box = 0, []
        for word, size in zip(words, sizes, strict=True):
            if _ROLES.get(word) == ("boxes",):
                box += [start, start + size]
            elif size:
                columns[word] = part.cut(start, start + size)
            start += size
        if box:
            columns["box"] = part.cut(box[0], box[-1])
    return columns


def task_of(columns: Columns, options: Options, basis: Part | None) -> Choices | None:
    """The task that reads those columns, if there is one."""
    choices: Choices = {"task": _TASKS_BY_ROLES.get(frozenset(columns.keys() & TASK_ROLES))}
    if not choices["task"] or ("coefficients" in columns) != (basis is not None):
        return None
    if "angle" in columns:  # One more channel could be anything, so this task must be stated.
        return choices if options.task else None
    if "keypoints" in columns:
        channels = columns["keypoints"].channels
        # Keypoints without visibility are read only when their number is stated.
        choices["keypoints"], left = divmod(channels, 2 if channels == 2 * (options.keypoints or 0) else 3)
        return None if left else choices
    return choices


def keypoint_doubt(choices: Choices, options: Options) -> BoxDecodeError | None:
    count = choices.get("keypoints", 1)
    if options.keypoints or count % 2:
        return None
    reason = f"{3 * count} channels may be {count} with a visibility, or {3 * count // 2} without"
    return BoxDecodeError("keypoints", f"{reason}; give their number")
