"""Settle on the one reading that the shapes, the user's statements and the values all allow."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.catalog import EXPORTS
from boxdecode.exports.evidence import varies
from boxdecode.exports.options import LOGITS
from boxdecode.exports.reading import Part, Reading, Request
from boxdecode.params import Profile

_STATEMENTS = (
    "task",
    "end2end",
    "axis_order",
    "num_classes",
    "keypoints",
    "scores",
    "normalized",
    "box_format",
)
_EXPORT_OPTIONS = ("ssd_recipe", "priors", "activation")
_MOST_LISTED = 6


@dataclass(frozen=True)
class Choice:
    export: str
    reading: Reading
    is_settled: bool = True  # False until a frame with varied values has been seen
    open_questions: tuple[str, ...] = ()  # choices that such a frame will make


def place_of(part: Part) -> Hashable:
    offset = part.view.ctypes.data - part.output.array.ctypes.data
    steps = tuple(step for step, length in zip(part.view.strides, part.view.shape, strict=True) if length > 1)
    return part.output.index, offset, part.view.shape, steps


def meaning(reading: Reading) -> Hashable:
    """Equal for two readings that decode alike."""
    profile = Profile.YOLO26_V1 if reading.profile == Profile.YOLOV6_V1 else reading.profile
    settings = {name: value for name, value in reading.choices.items() if name != "axis_order"}
    return str(profile), tuple(map(place_of, reading.parts)), repr((settings, reading.params))


def identity(reading: Reading) -> Hashable:
    """Equal for the same reading of the same model's outputs, at any strides and input size."""
    outputs = tuple(part.output.index for part in reading.parts)
    return str(reading.profile), outputs, repr(reading.choices)


def _fitting_shapes(request: Request) -> list[Choice]:
    names = (
        list(EXPORTS)
        if request.options.export is None
        else [checks.choice("export", request.options.export, EXPORTS)]
    )
    distinct: dict[Hashable, Choice] = {}
    for name in names:
        for reading in EXPORTS[name].read(request):
            distinct.setdefault(meaning(reading), Choice(name, reading))
    return list(distinct.values())


def _first_frame(request: Request) -> Request | None:
    batches = {output.array.shape[0] if output.array.ndim >= 3 else 1 for output in request.outputs}
    if len(batches) != 1 or batches == {1}:
        return None
    return replace(request, outputs=[replace(output, array=output.array[:1]) for output in request.outputs])


def _no_fit(request: Request) -> BoxDecodeError:
    shapes = ", ".join(f"{output.key!r}: {output.array.shape}" for output in request.outputs[:24])
    export = request.options.export
    rule = (
        f'export="{export}" expects {EXPORTS[export].expects}'
        if export
        else "no export fits; name one to learn why"
    )
    return BoxDecodeError("outputs", f"got {shapes} for a model of {request.model_size}; {rule}")


def _as_stated(request: Request, fitting: list[Choice]) -> list[Choice]:
    for name in (*_STATEMENTS, *_EXPORT_OPTIONS):
        stated = getattr(request.options, name)
        if stated is None:
            continue
        # To say that something is absent agrees with a reading that has no such thing.
        offered = [choice.reading.choices.get(name, False if stated is False else None) for choice in fitting]
        fitting = [
            choice
            for choice, value in zip(fitting, offered, strict=True)
            if value is stated or np.array_equal(value, stated)
        ]
        if not fitting:
            found = " or ".join(dict.fromkeys(str(value) for value in offered if value is not None))
            rule = (
                f"the outputs give {found}"
                if found
                else "it does not apply to these outputs, so leave it out"
            )
            raise checks.refusal(name, str(stated) if isinstance(stated, str) else stated, rule)
    return fitting


def _objection(reading: Reading) -> BoxDecodeError | None:
    return next(filter(None, (test() for test in reading.tests)), None)


def _differences(choices: Sequence[Choice]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {"export": [choice.export for choice in choices]}
    columns |= {name: [choice.reading.choices.get(name) for choice in choices] for name in _STATEMENTS}
    return {name: column for name, column in columns.items() if len(set(column)) > 1}


def _ambiguity(choices: Sequence[Choice]) -> BoxDecodeError:
    differences = _differences(choices)
    if not differences:
        pairs = zip(choices[0].reading.parts, choices[1].reading.parts, strict=False)
        twins = next(([a.output.field, b.output.field] for a, b in pairs if a.output is not b.output), None)
        if twins is None:
            return BoxDecodeError(
                "axis_order", 'the basis fits both ways; give "channels_first" or "channels_last"'
            )
        mend = 'give each output\'s role, as in roles=["boxes", "scores", ...]'
        return BoxDecodeError("roles", f"{' and '.join(twins)} cannot be told apart; {mend}")
    rows = (
        ", ".join(
            f"{name}={literal(column[row])}"
            for name, column in differences.items()
            if column[row] is not None
        )
        for row in range(len(choices))
    )
    listed = " | ".join(list(dict.fromkeys(rows))[:_MOST_LISTED])
    field = next(iter(differences))
    return BoxDecodeError(field, f"the outputs fit more than one reading ({listed}); give {field} to choose")


def literal(value: Any) -> str:
    return repr(str(value) if isinstance(value, str) else value)


def _fitting(request: Request) -> list[Choice]:
    fitting = _fitting_shapes(request)
    if not fitting and (frame := _first_frame(request)):
        fitting = _fitting_shapes(frame)
    if not fitting:
        raise _no_fit(request)
    fitting = _as_stated(request, fitting)
    counts = (None, len(request.options.names or ()))
    return [
        choice for choice in fitting if counts[1] and choice.reading.choices["num_classes"] in counts
    ] or fitting


def _refuse_twins(fitting: Sequence[Choice]) -> None:
    """Two tensors that could trade places are not told apart by their values."""
    seen: dict[Hashable, Choice] = {}
    for choice in fitting:
        twin = seen.setdefault((choice.export, choice.reading.profile, repr(choice.reading.choices)), choice)
        if twin is not choice:
            raise _ambiguity([twin, choice])


def _allowed_by_values(fitting: Sequence[Choice]) -> list[Choice]:
    objections = [_objection(choice.reading) for choice in fitting]
    allowed = [choice for choice, objection in zip(fitting, objections, strict=True) if objection is None]
    refusals = [objection for objection in objections if objection]
    if not allowed:
        raise min(
            refusals, key=lambda refusal: {"task": 0, "model_size": 0, "normalized": 2}.get(refusal.field, 1)
        )
    # Probabilities where logits were assumed are a mistake, and no reason to read some other tensor.
    if all(choice.reading.choices["scores"] == LOGITS for choice in allowed):
        for refusal in refusals:
            if refusal.field == "scores":
                raise refusal
    return allowed


def choose(request: Request) -> Choice:
    fitting = _fitting(request)
    _refuse_twins(fitting)
    allowed = _allowed_by_values(fitting)
    is_settled = any(varies(choice.reading.witness) for choice in allowed)
    differences = tuple(_differences(allowed))
    # Constant boxes are not a model's, so their units can wait for a real frame.
    can_wait = not is_settled and differences and set(differences) <= {"normalized", "box_format"}
    if len(allowed) > 1 and not can_wait:
        raise _ambiguity(allowed)
    if allowed[0].reading.doubt:
        raise allowed[0].reading.doubt
    return replace(allowed[0], is_settled=is_settled, open_questions=differences)


def choose_again(request: Request, earlier: Hashable) -> Choice:
    """The reading with that identity, for outputs with other strides or from another input size."""
    for choice in _fitting(request):
        if identity(choice.reading) == earlier:
            if choice.reading.doubt:
                raise choice.reading.doubt
            return choice
    shapes = [output.array.shape for output in request.outputs]
    raise checks.refusal("outputs", shapes, f"they are not this decoder's model's at {request.model_size}")
