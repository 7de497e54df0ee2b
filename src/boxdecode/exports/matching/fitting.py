"""List the readings that fit the outputs' shapes and the user's statements."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.catalog import exports_meant
from boxdecode.exports.reading import Reading, Request
from boxdecode.options import STATEMENTS, ListedNames

_MOST_LISTED = 24


def _fitting_shapes(request: Request) -> list[Reading]:
    return [
        replace(reading, exports=(export.name,), form=form)
        for export in exports_meant(request.options.export)
        for form in export.forms
        if request.options.export or not form.by_name
        for reading in form.read(request)
    ]


def first_frame(request: Request) -> Request | None:
    """None unless the outputs could be a batch."""
    shapes = [output.array.shape for output in request.outputs]
    batches = {shape[:1] for shape in shapes}
    if len(batches) != 1 or batches <= {(), (0,), (1,)} or max(map(len, shapes)) < 3:
        return None
    return replace(request, given=[one and replace(one, array=one.array[:1]) for one in request.given])


def _no_fit(request: Request) -> BoxDecodeError:
    shapes = ", ".join(f"{output.key!r}: {output.array.shape}" for output in request.outputs[:_MOST_LISTED])
    rule = "no export fits; name one to learn why"
    if request.options.export:
        exports = exports_meant(request.options.export)
        rule = "; ".join(
            f"{export.name} has {', or '.join(dict.fromkeys(form.expects for form in export.forms))}"
            for export in exports
        )
    return BoxDecodeError("outputs", f"got {shapes} for a model_size of {request.model_size}; {rule}")


def _as_stated(readings: list[Reading], name: str, stated: Any) -> list[Reading]:
    # To say that something is absent agrees with a reading that has no such thing.
    default: Any = False if stated is False else None
    offered = [reading.choices.get(name, default) for reading in readings]
    agreeing = [
        reading
        for reading, value in zip(readings, offered, strict=True)
        if value is stated or np.array_equal(value, stated)
    ]
    if agreeing:
        return agreeing
    usual = [
        value for reading, value in zip(readings, offered, strict=True) if not reading.is_rare
    ] or offered
    found = " or ".join(dict.fromkeys(str(value) for value in usual if value is not None))
    rule = f"the outputs give {found}" if found else "it does not apply to these outputs, so leave it out"
    raise checks.refusal(name, str(stated) if isinstance(stated, str) else stated, rule)


def _distinct(readings: list[Reading]) -> list[Reading]:
    """Of those that mean the same, the first that is not rare."""
    distinct: dict[Hashable, Reading] = {}
    for reading in sorted(readings, key=lambda reading: reading.is_rare):
        first = distinct.setdefault(meaning := reading.meaning, reading)
        if reading.export not in first.exports:
            distinct[meaning] = replace(first, exports=first.exports + reading.exports)
    return list(distinct.values())


def fitting_readings(request: Request) -> tuple[Request, list[Reading]]:
    """At least one; and the request that they are of, which for a batch is its first frame."""
    readings = _fitting_shapes(request)
    if not readings and (frame := first_frame(request)) and (readings := _fitting_shapes(frame)):
        request = frame
    if not readings:
        raise _no_fit(request)
    for name in STATEMENTS:
        if (stated := getattr(request.options, name)) is not None:
            readings = _as_stated(readings, name, stated)
    if isinstance(names := request.options.names, ListedNames):  # Only a hint: one may be a background.
        readings = [one for one in readings if one.choices["num_classes"] in (None, len(names))] or readings
    return request, _distinct(readings)
