"""Describe the reading that a decoder has settled on."""

from collections.abc import Sequence

import numpy as np

from boxdecode.decoder.case import Case, pixels_of
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.declared_outputs import runtime_ports
from boxdecode.exports.matching.advice import differences
from boxdecode.exports.matching.fitting import fitting_readings
from boxdecode.exports.outputs import checked_outputs
from boxdecode.exports.reading import Request
from boxdecode.options import Key, Options
from boxdecode.sources.descriptions import Description


def describe(
    case: Case, options: Options, keys: Sequence[Key], fill: int, *, takes_lists: bool
) -> Description:
    """It reads zeros once more, since only a contiguous tensor shows which indices a view takes."""
    setup, params = case.pool.setup, case.pool.plan.params
    zeros = {key: tensor and np.zeros(*tensor) for key, tensor in zip(keys, case.tensors, strict=True)}
    request = Request(checked_outputs(zeros, options), options, params.model_input_size)
    request, readings = fitting_readings(request)
    readings = [reading for reading in readings if reading.identity in case.pools]
    if len(case.pools) > 1:
        name = next(iter(differences(readings)), "outputs")
        mend = "first decode a frame with objects" + (f", or give {name}" if name != "outputs" else "")
        raise BoxDecodeError(name, f"the frames so far fit more than one reading; {mend}")
    ports = runtime_ports(request, readings[0], keys, takes_lists)
    description = Description(params, ports, case.export, setup.names, setup.is_in_image_pixels, fill=fill)
    return description.fed(pixels_of(case, options.export))
