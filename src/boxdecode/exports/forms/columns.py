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

Words = tuple[str, ...]  # one tensor's columns
Widths = tuple[int, ...]

COCO_KEYPOINTS = 17
USUAL_BINS = (16, 1, 17, 8)
_OPTIONAL = (("extras",), ("sum",))  # A tensor of only these may be absent.
_ROLES = {
    **dict.fromkeys([*BOX_WORDS, "distances", "offsets"], ("boxes",)),
    **dict.fromkeys(["classes", "score"], ("scores",)),
    "objectness": ("objectness",),
    "class": ("class_ids",),
    "extras": ("keypoints", "coefficients"),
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


def with_count(declared: Sequence[Words], count: int) -> Iterator[list[Words]]:
    """The declared tensors, less any optional ones, where that leaves this many."""
    for kept in product(*([words, None] if words in _OPTIONAL else [words] for words in declared)):
        if len(present := [words for words in kept if words]) == count:
            yield present


def _extra_widths(options: Options, basis: Part | None) -> int:
    if basis:
        return basis.channels
    is_pose = options.task == Task.POSE or (options.keypoints and not options.task)
    return 3 * (options.keypoints or COCO_KEYPOINTS) if is_pose else 0


def _open_word(words: Words, options: Options, basis: Part | None) -> str | None:
    """The one that takes whatever channels the others leave."""
    order = ["distances", "classes"] if options.num_classes else ["classes", "distances"]
    if not basis and ("classes" not in words or (options.num_classes and _extra_widths(options, None))):
        order.insert(1 if "distances" in words else 0, "extras")
    return next((word for word in order if word in words), None)


def widths_of(words: Words, channels: int, options: Options, basis: Part | None) -> Iterator[Widths]:
    """Each way to share a tensor's channels among its words."""
    usual = {
        "distances": [4 * bins for bins in USUAL_BINS],
        "offsets": [4],
        "classes": [options.num_classes or 0],
        "extras": [_extra_widths(options, basis)],
    }
    open_word = _open_word(words, options, basis)
    for others in product(*([0] if word == open_word else usual.get(word, [1]) for word in words)):
        left = channels - sum(others)
        least = {None: left if left == 0 else channels + 1, "extras": 0, "distances": 4}.get(open_word, 1)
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
    """The task that has those extras, if there is one."""
    extras = columns["extras"].channels if "extras" in columns else 0
    if basis:
        return {"task": Task.SEGMENTATION} if extras == basis.channels else None
    if extras == 0:
        return {"task": Task.DETECTION}
    # Keypoints without visibility are read only when their number is stated.
    if options.keypoints and extras == 2 * options.keypoints:
        return {"task": Task.POSE, "keypoints": options.keypoints}
    return None if extras % 3 else {"task": Task.POSE, "keypoints": extras // 3}


def keypoint_doubt(choices: Choices, options: Options) -> BoxDecodeError | None:
    count = choices.get("keypoints", 1)
    if options.keypoints or count % 2:
        return None
    reason = f"{3 * count} channels may be {count} with a visibility, or {3 * count // 2} without"
    return BoxDecodeError("keypoints", f"{reason}; give their number")
