"""Settle on the reading that the shapes, the user's statements and the values all allow, or refuse."""

from collections.abc import Collection, Hashable, Sequence
from enum import IntEnum

from boxdecode import checks
from boxdecode.enums import Profile
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.matching.advice import advice, ambiguity, with_advice
from boxdecode.exports.matching.fitting import fitting_readings
from boxdecode.exports.matching.geometry import Proof
from boxdecode.exports.matching.judge import Verdict, best_of, judge, strongest_objection
from boxdecode.exports.reading import Kind, Reading, Request
from boxdecode.records import record


class Progress(IntEnum):
    """What the frames so far have had to show."""

    BLANK = 0
    EMPTY = 1  # a scene without objects
    OBJECTS = 2
    SETTLED = 3


@record
class Knowledge:
    """The readings that earlier frames have left."""

    identities: Collection[Hashable]
    progress: Progress


@record
class Choice:
    """The readings that the frames so far have left standing."""

    request: Request
    readings: Sequence[Reading]  # The first is used until a frame tells them apart.
    progress: Progress


def _readings(request: Request, known: Knowledge | None) -> tuple[Request, list[Reading]]:
    try:
        request, readings = fitting_readings(request)
    except BoxDecodeError as refusal:
        raise (refusal if known else with_advice(request, refusal)) from None
    if known is None:
        return request, readings
    readings = [reading for reading in readings if reading.identity in known.identities]
    if not readings:
        shapes = [output.array.shape for output in request.outputs]
        raise checks.refusal(
            "outputs", shapes, f"they are not this model's at a model_size of {request.model_size}"
        )
    return request, readings


def _waits_for_an_image(request: Request, reading: Reading) -> bool:
    """Boxes in the image's pixels show themselves only on an image whose size is not the model's."""
    is_open = reading.choices.get("image_pixels") and not request.options.image_pixels
    return bool(is_open) and request.image_size in (None, request.model_size)


def _check_proof(request: Request, best: Sequence[Verdict]) -> None:
    """A name is believed unless the values show something else. Without one, they must show this."""
    verdict = best[0]
    if verdict.proof == Proof.SHOWN and (request.options.export or verdict.reading.kind != Kind.SELECTION):
        return
    if not request.options.export:
        if verdict.proof != Proof.NONE and request.options.box_format:
            return
        is_list = verdict.reading.kind in (Kind.SELECTION, Kind.QUERIES)
        lack = "no values show whether a list has x or y first" if is_list else "the sample does not prove it"
        fits = ", ".join(dict.fromkeys(name for verdict in best for name in verdict.reading.exports))
        mend = "name the export that the model is, with export= or --export"
        refusal = BoxDecodeError("export", f"the outputs may be those of {fits}, but {lack}; {mend}")
        found = None if is_list or verdict.is_blank else advice(request, Proof.SHOWN)
        raise found.added_to(refusal) if found else refusal
    if verdict.reading.profile == Profile.DARKNET_V1:  # YOLOv5's wider reach makes any such heads converge.
        return
    has_no_grid = verdict.reading.kind == Kind.ANCHORS and not verdict.reading.per_cell
    is_last_resort = (verdict.reading.is_rare or has_no_grid) and verdict.proof == Proof.NONE
    if not verdict.is_blank and (found := advice(request, Proof.LIKELY if is_last_resort else Proof.SHOWN)):
        reason = f"read as {verdict.reading.export}, the values are not a detector's"
        raise found.added_to(BoxDecodeError("export", reason))


def choose(request: Request, known: Knowledge | None = None, *, must_choose: bool = False) -> Choice:
    """`must_choose` is for a frame whose results depend on the choice."""
    request, readings = _readings(request, known)
    verdicts = [judge(request, reading) for reading in readings]
    waiting = [
        one.reading for one in verdicts if not one.objection and _waits_for_an_image(request, one.reading)
    ]
    verdicts = [verdict for verdict in verdicts if verdict.reading not in waiting]
    best = best_of(
        verdicts, must_choose=must_choose, is_proved=bool(known and known.progress == Progress.SETTLED)
    )
    if not best and waiting and request.options.export:
        return Choice(request, waiting, Progress.EMPTY)
    if not best:
        raise with_advice(request, strongest_objection(verdicts))
    if not (known and known.progress == Progress.SETTLED):
        _check_proof(request, best)
    is_telling = any(
        one.sees_objects or (one.proof == Proof.SHOWN and not one.reading.needs_objects) for one in best
    )
    is_blank = all(verdict.is_blank for verdict in best)
    chosen = [verdict.reading for verdict in best]
    if len(best) > 1 and not is_blank and (is_telling or must_choose):
        raise ambiguity(chosen)
    for reading in chosen:
        if reading.doubt and (reading is chosen[0] or not reading.is_rare):
            raise reading.doubt
    progress = Progress.BLANK if is_blank else Progress.EMPTY
    if is_telling:
        progress = Progress.OBJECTS if waiting else Progress.SETTLED
    return Choice(request, chosen + waiting, progress)


def choose_again(request: Request, known: Knowledge) -> Choice:
    """The settled reading, for the same model's outputs at the same size, stored in another way."""
    request, readings = _readings(request, known)
    return Choice(request, readings[:1], Progress.SETTLED)
