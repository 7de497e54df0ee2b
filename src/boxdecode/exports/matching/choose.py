"""Settle on the one reading that the shapes, the user's statements and the values all allow."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from boxdecode import checks
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.ambiguity import ambiguity, differences, twins
from boxdecode.exports.evidence import varies
from boxdecode.exports.fitting import fitting_candidates
from boxdecode.exports.options import LOGITS
from boxdecode.exports.reading import Candidate, Reading, Request

# Constant boxes are not a model's, so their units can wait for a real frame.
_CAN_WAIT = {"normalized", "box_format"}


@dataclass(frozen=True)
class Choice:
    export: str
    reading: Reading
    is_settled: bool = True  # False until a frame with varied values has been seen
    open_questions: Sequence[str] = ()  # options that such a frame will decide


def _refuse_twins(candidates: Sequence[Candidate]) -> None:
    """Two tensors that could trade places are not told apart by their values."""
    seen: dict[Hashable, Reading] = {}
    for candidate in candidates:
        reading = candidate.reading
        first = seen.setdefault((candidate.export, reading.profile, repr(reading.choices)), reading)
        if first is not reading:
            raise twins(first, reading)


def _vagueness(objection: BoxDecodeError) -> int:
    """Boxes are tried in both units, so an objection to the units says the least."""
    return {"task": 0, "model_size": 0, "normalized": 2}.get(objection.field, 1)


def _allowed_by_values(candidates: Sequence[Candidate]) -> list[Candidate]:
    allowed, objections = [], []
    for candidate in candidates:
        if objection := candidate.reading.objection():
            objections.append(objection)
        else:
            allowed.append(candidate)
    if not allowed:
        raise min(objections, key=_vagueness)
    # Probabilities where logits were assumed are a mistake, and no reason to read some other tensor.
    if all(candidate.reading.choices["scores"] == LOGITS for candidate in allowed):
        for objection in objections:
            if objection.field == "scores":
                raise objection
    return allowed


def _without_doubt(reading: Reading) -> Reading:
    if reading.doubt:
        raise reading.doubt
    return reading


def choose(request: Request) -> Choice:
    candidates = fitting_candidates(request)
    _refuse_twins(candidates)
    allowed = _allowed_by_values(candidates)
    is_settled = any(varies(candidate.reading.witness) for candidate in allowed)
    questions = differences(allowed)
    can_wait = not is_settled and questions and _CAN_WAIT.issuperset(questions)
    if len(allowed) > 1 and not can_wait:
        raise ambiguity(allowed)
    return Choice(allowed[0].export, _without_doubt(allowed[0].reading), is_settled, questions)


def choose_again(request: Request, identity: Hashable) -> Choice:
    """The reading with that identity, for outputs with other strides or from another input size."""
    for candidate in fitting_candidates(request):
        if candidate.reading.identity == identity:
            return Choice(candidate.export, _without_doubt(candidate.reading))
    shapes = [output.array.shape for output in request.outputs]
    raise checks.refusal("outputs", shapes, f"they are not this decoder's model's at {request.model_size}")
