"""`boxdecode decode` on a saved frame, inside this process: all but the start-up, which is timed apart."""

import io
import json
import tempfile
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path

import numpy as np

from boxdecode.cli import main

_FOLDER = tempfile.TemporaryDirectory()


def _toml(table):
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items() if value is not None)


def raw_buffers(plan, tensors, params):
    """Save a frame as a device writes it, and return the arguments that decode it."""
    text = _toml(params | {"original_image_size": params["model_input_size"]})
    text += "".join(f"[[heads]]\n{_toml(vars(head))}" for head in plan.params.heads)
    paths = [Path(_FOLDER.name, f"{port}.bin") for port in range(len(tensors))]
    for port, (path, tensor, spec) in enumerate(zip(paths, tensors, plan.inputs, strict=True)):
        table = {"shape": spec.shape, "dtype": spec.dtype.name}
        if spec.layout:
            table |= {"layout": "mla_c_blocked", "tile": spec.layout.tile}
        else:
            table |= {"layout": "strided", "strides": spec.strides}
        quantization = plan.params.quantization.get(port)
        text += f"[[inputs]]\n{_toml(table | (vars(quantization) if quantization else {}))}"
        path.write_bytes((tensor if spec.layout else tensor.base).tobytes())
    Path(_FOLDER.name, "frame.toml").write_text(text)
    return [*paths, "--layout", Path(_FOLDER.name, "frame.toml")]


def capture(outputs, quantization, model_size, options):
    """The same for a runtime's outputs."""
    path, flags = Path(_FOLDER.name, "frame.npz"), []
    arrays = {str(index): array for index, array in enumerate(outputs)}
    arrays |= {f"{n}_quant": (q.scale, q.zero_point) for n, q in enumerate(quantization) if q}
    np.savez(path, model_size=model_size, image_size=model_size, **arrays)
    for name, value in options.items():
        flag = name.replace("_", "-")
        if name == "roles":
            flags += [f"--role={index}={role}" for index, role in enumerate(value)]
        elif isinstance(value, bool):
            flags.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            flags.append(f"--{flag}={value}")
    return [path, *flags]


def decode_command(save):
    """A call that returns the command's output. The frame is saved when its turn comes."""
    arguments = cache(lambda: ["decode", "--json", *map(str, save())])

    def call():
        with redirect_stdout(io.StringIO()) as output:
            if main(arguments()):
                raise SystemExit(f"boxdecode {' '.join(arguments())} failed")
        return output.getvalue()

    return call
