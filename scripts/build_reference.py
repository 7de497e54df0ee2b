"""Write docs/api.md from the docstrings: python scripts/build_reference.py."""

import inspect
import re
import textwrap
from annotationlib import Format
from enum import Enum
from pathlib import Path

import boxdecode as bd
from boxdecode.cutting.cutter import Cut

PAGE = Path(__file__).parents[1] / "docs/api.md"
WIRE = [
    one
    for name, one in vars(bd.wire).items()
    if inspect.isfunction(one) and one.__module__ == bd.wire.__name__ and not name.startswith("_")
]
SECTIONS = {
    "Running and decoding": [bd.Detector, bd.Decoder, bd.cut, Cut, bd.Quantization, bd.BoxDecodeError],
    "Images": [bd.Preprocessor, bd.letterbox, bd.Transform, bd.Resize],
    "Results": [bd.Detections, bd.Detection, bd.Features, bd.draw, bd.merge, bd.nms],
    "Forms": [bd.Export, bd.Rows, bd.Heads],
    "The lifecycle": [bd.check_inference, bd.Params, bd.Head, bd.Plan, bd.ExecutionContext],
    "Tensors": [bd.TensorSpec, bd.MlaCBlocked, bd.MlaUnblocked, bd.pack, bd.unpack],
    "Choices": [bd.Profile, bd.Task, bd.Mode, bd.ScoreActivation],
    "Wire formats": WIRE,
}
FOR_THE_LIBRARY = {"expects", "least_threshold", "read"}  # members that users never call
INTRODUCTION = """\
<!-- Made from the docstrings by scripts/build_reference.py. Edit those, not this page. -->
# API reference

The examples take `import boxdecode as bd`, `import numpy as np` and `from pathlib import Path` as given.
`frame` is an RGB array, `outputs` is what a model gave for it, and `found` is their `Detections`. `plan`,
`device_buffer` and `buffers` are as in [the lifecycle](lifecycle.md).

Sizes are (width, height), and `Array` is NumPy's. An enum's string does as well as its member.
`bd.__version__` is the version, as a string."""


def entries(public):
    """The name and the object of a function; or of a class, and then of its members."""
    name = f"wire.{public.__name__}" if public in WIRE else public.__name__
    yield name, public
    fields = inspect.get_annotations(public, format=Format.STRING)
    for key, member in vars(public).items():
        is_shown = not key.startswith("_") or key in ("__call__", "__getitem__")
        is_member = inspect.isroutine(member) or isinstance(member, property)
        if is_shown and is_member and key not in fields and key not in FOR_THE_LIBRARY:
            yield f"{name}.{key}", getattr(public, key)


def is_called(entry):
    """A class without arguments in its docstring is not for users to build."""
    return inspect.isfunction(entry) or inspect.ismethod(entry) or "Args:" in inspect.getdoc(entry)


def parameters(entry):
    """Some annotations name what only a type checker imports, so they are read as text."""
    signature = inspect.signature(entry, annotation_format=Format.STRING)
    return [one for one in signature.parameters.values() if one.name != "self"], signature.return_annotation


def _call(name, entry):
    given, result = parameters(entry)
    plain = [one.replace(annotation=one.empty, default=_value(one.default)) for one in given]
    call = f"{name}{inspect.Signature(plain)}".replace("'", '"')
    call += "" if inspect.isclass(entry) else f" -> {result}"
    return "```text\n" + textwrap.fill(call, 100, subsequent_indent="    ", break_on_hyphens=False) + "\n```"


def _value(default):
    return default.value if isinstance(default, Enum) else default


def _block(block):
    title, _, body = block.partition("\n")
    body = textwrap.dedent(body)
    if title == "Example:":
        return f"```python\n{body}\n```"
    if title in ("Args:", "Attributes:"):
        items = [item.partition(": ") for item in re.sub(r"\n +", " ", body).splitlines()]
        rows = [f"| `{names.replace(', ', '`, `')}` | {text} |" for names, _, text in items]
        heading = "Argument" if title == "Args:" else "Attribute"
        block = "\n".join([f"| {heading} | |", "| --- | --- |", *rows])
    return re.sub(r"docs/(([\w-]+)\.md#([\w-]+))", _link, block)


def _link(match):
    return f"[{match[3].replace('-', ' ')}]({match[1]})"


def described(name, entry):
    text = inspect.getdoc(entry)
    yield f"{'####' if '.' in name.removeprefix('wire.') else '###'} `{name}`"
    if is_called(entry):
        yield _call(name, entry)
    yield from map(_block, re.split(r"\n\n(?! )", text))
    if inspect.isclass(entry) and issubclass(entry, Enum):
        yield textwrap.fill("Members: " + ", ".join(f"`{one.name}`" for one in entry) + ".", 110)


def reference():
    contents = [f"- [{title}](#{title.lower().replace(' ', '-')})" for title in SECTIONS]
    blocks = [INTRODUCTION, "\n".join(contents)]
    for title, names in SECTIONS.items():
        blocks.append(f"## {title}")
        blocks += [block for public in names for entry in entries(public) for block in described(*entry)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
