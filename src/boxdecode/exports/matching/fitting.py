"""List the readings that fit the outputs' shapes and the user's statements."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.catalog import EXPORTS
from boxdecode.exports.options import SSD_STATEMENTS, STATEMENTS
from boxdecode.exports.reading import Candidate, Request

_MOST_LISTED = 24


def _fitting_shapes(request: Request) -> list[Candidate]:
    stated = request.options.export
    names = list(EXPORTS) if stated is None else [checks.choice("export", stated, EXPORTS)]
    distinct: dict[Hashable, Candidate] = {}
    for name in names:
        for reading in EXPORTS[name].read(request):
            distinct.setdefault(reading.meaning, Candidate(name, reading))
    return list(distinct.values())


def _first_frame(request: Request) -> Request | None:
    """None unless the outputs could be a batch."""
    batches = {output.array.shape[0] if output.array.ndim >= 3 else 1 for output in request.outputs}
    if len(batches) != 1 or batches == {1}:
        return None
    return replace(request, outputs=[replace(output, array=output.array[:1]) for output in request.outputs])


def _no_fit(request: Request) -> BoxDecodeError:
    shapes = ", ".join(f"{output.key!r}: {output.array.shape}" for output in request.outputs[:_MOST_LISTED])
    if export := request.options.export:
        rule = f'export="{export}" expects {EXPORTS[export].expects}'
    else:
        rule = "no export fits; name one to learn why"
    return BoxDecodeError("outputs", f"got {shapes} for a model of {request.model_size}; {rule}")


def _as_stated(candidates: list[Candidate], name: str, stated: Any) -> list[Candidate]:
    # To say that something is absent agrees with a reading that has no such thing.
    default: Any = False if stated is False else None
    offered = [candidate.reading.choices.get(name, default) for candidate in candidates]
    agreeing = [
        candidate
        for candidate, value in zip(candidates, offered, strict=True)
        if value is stated or np.array_equal(value, stated)
    ]
    if agreeing:
        return agreeing
    found = " or ".join(dict.fromkeys(str(value) for value in offered if value is not None))
    rule = f"the outputs give {found}" if found else "it does not apply to these outputs, so leave it out"
    raise checks.refusal(name, str(stated) if isinstance(stated, str) else stated, rule)


def _with_class_count(candidates: list[Candidate], count: int) -> list[Candidate]:
    return [one for one in candidates if one.reading.choices["num_classes"] in (None, count)]


def fitting_candidates(request: Request) -> list[Candidate]:
    """At least one."""
    candidates = _fitting_shapes(request)
    if not candidates and (frame := _first_frame(request)):
        candidates = _fitting_shapes(frame)
    if not candidates:
        raise _no_fit(request)
    for name in (*STATEMENTS, *SSD_STATEMENTS):
        if (stated := getattr(request.options, name)) is not None:
            candidates = _as_stated(candidates, name, stated)
    if names := request.options.names:  # Only a hint, because they may skip ids or name a background.
        return _with_class_count(candidates, len(names)) or candidates
    return candidates
