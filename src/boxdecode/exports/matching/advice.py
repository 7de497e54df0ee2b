"""What a refusal may suggest: only options that have been tried on the sample, and have passed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from boxdecode.conventions import BOX_LOGITS
from boxdecode.enums import Task
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.catalog import EXPORTS
from boxdecode.exports.matching.fitting import fitting_readings
from boxdecode.exports.matching.geometry import Proof
from boxdecode.exports.matching.judge import Verdict, best_of, judge
from boxdecode.exports.part import twins
from boxdecode.exports.reading import Kind, Reading, Request
from boxdecode.options import LOGITS, PROBABILITIES, STATEMENTS, as_arguments
from boxdecode.records import record

Change = tuple[str, Any]  # an option and its value
_MOST_LISTED = 6


@record
class Advice:
    """An option to change, for the end of a refusal."""

    option: str
    text: str

    def added_to(self, refusal: BoxDecodeError) -> BoxDecodeError:
        """An option that mends it is the culprit, but a wrong export still leaves a tensor to name."""
        if self.option in ("export", refusal.field):
            return BoxDecodeError(refusal.field, f"{refusal.reason}; {self.text}")
        return BoxDecodeError(
            self.option, f"{refusal.reason if refusal.field == 'export' else refusal}; {self.text}"
        )


def _best_with(request: Request, change: Change, least: Proof) -> list[Verdict]:
    """The readings that have at least that proof, once the option is changed."""
    name, value = change
    if getattr(request.options, name) == value:
        return []
    changed = replace(request, options=request.options.but(**{name: value}))
    if name == "model_size":
        changed = replace(changed, model_size=value)
    if name in ("model_size", "scores"):  # A list would pass with any of these.
        least = Proof.SHOWN
    try:
        changed, readings = fitting_readings(changed)
    except BoxDecodeError:
        return []
    if name == "model_size" and value != request.model_size[::-1]:  # Raw heads pass alike at any scale.
        readings = [reading for reading in readings if reading.kind != Kind.HEADS]
    best = best_of([judge(changed, reading) for reading in readings], must_choose=True)
    return [verdict for verdict in best if verdict.proof >= least]


def _statement(request: Request, changes: Sequence[Change], least: Proof) -> Advice | None:
    passing = (change for change in changes if _best_with(request, change, least))
    return next(
        (Advice(name, f"the values pass with {as_arguments({name: value})}") for name, value in passing), None
    )


def _other_export(request: Request, least: Proof) -> Advice | None:
    verdicts = [verdict for name in EXPORTS for verdict in _best_with(request, ("export", name), least)]
    names = list(dict.fromkeys(verdict.reading.export for verdict in verdicts))[:_MOST_LISTED]
    if not names:
        return None
    if len({verdict.reading.meaning for verdict in verdicts}) == 1 and verdicts[0].proof == Proof.SHOWN:
        return Advice(
            "export", f"the values pass with {' or '.join(as_arguments({'export': name}) for name in names)}"
        )
    return Advice("export", f"they may be the outputs of {', '.join(names)}, though values cannot prove it")


def advice(request: Request, least: Proof) -> Advice | None:
    """The least change that makes the sample a detector's, with at least that proof."""
    width, height = request.model_size
    # These sizes have as many anchors.
    sizes = {(height, width), (2 * width, 2 * height), (width // 2 or 1, height // 2 or 1)} - {
        (width, height)
    }
    statements: list[Change] = [
        ("scores", LOGITS),
        ("scores", PROBABILITIES),
        ("task", Task.POSE),
        ("task", Task.ORIENTED),
        ("cell_offset", 0),
    ]
    return (
        _statement(request, [*statements, *(("model_size", size) for size in sorted(sizes))], least)
        or _other_export(request, least)
        or _statement(request, [("box_format", name) for name in (BOX_LOGITS, "xyxy", "cxcywh")], least)
    )


def with_advice(request: Request, refusal: BoxDecodeError) -> BoxDecodeError:
    found = advice(request, Proof.LIKELY)
    return found.added_to(refusal) if found else refusal


def _choices(reading: Reading) -> dict[str, Any]:
    return {"export": reading.export} | {name: reading.choices.get(name) for name in STATEMENTS}


def differences(readings: Sequence[Reading]) -> list[str]:
    """The options on which they disagree."""
    rows = [_choices(reading) for reading in readings]
    return [name for name in rows[0] if len({str(row[name]) for row in rows} - {"None"}) > 1]


def ambiguity(readings: Sequence[Reading]) -> BoxDecodeError:
    """For several that pass alike. Any of them may be wrong, so none is recommended."""
    if names := differences(readings):
        values = dict.fromkeys(str(_choices(reading)[names[0]]) for reading in readings)
        reason = (
            f"the outputs fit more than one reading, which values cannot tell apart ({', '.join(values)})"
        )
        return BoxDecodeError(names[0], f"{reason}; give {names[0]} to say which this model has")
    for one, other in zip(readings[0].parts, readings[1].parts, strict=False):
        if one.output.key != other.output.key:
            return twins(one, other)
    reason = "the outputs fit with their axes or channels in more than one order"
    return BoxDecodeError("axis_order", f"{reason}; state it, or declare the form")
