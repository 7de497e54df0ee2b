"""A comparison as tables, and one photo's as a picture."""

from collections.abc import Mapping
from typing import Any

from PIL import Image

from boxdecode.cli.report import print_table
from boxdecode.cli.text import printable
from boxdecode.comparing.pairing import Pairing, Side
from boxdecode.comparing.tolerances import MEASURES
from boxdecode.results.detections import Detections
from boxdecode.results.drawing import draw

_GAP = 8  # pixels between the two halves


def _spoken(name: str) -> str:
    return name.replace("_", " ")


def _cell(value: object) -> str:
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def print_comparison(comparison: Mapping[str, Any]) -> None:
    if "refusal" in comparison:
        print(printable(f"Not within tolerance: the candidate cannot be decoded. {comparison['refusal']}"))
        return
    counted = ", ".join(f"{comparison[name]} {name}" for name in ("matched", "missed", "added", "borderline"))
    print(f"Objects in {comparison['images']} image{'s' * (comparison['images'] != 1)}: {counted}\n")
    rows = [
        [
            _spoken(name),
            MEASURES[name].meaning,
            *(_cell(loss.get(key, "")) for key in ("value", "limit", "greatest")),
        ]
        for name, loss in comparison["losses"].items()
    ]
    print_table(["loss", "", "value", "limit", "greatest"], rows, text_columns=2)
    if worst := comparison["worst"]:
        columns = ["image", "matched", *comparison["losses"]]
        print("\nThe worst images, with their greatest drifts:\n")
        print_table(
            [*map(_spoken, columns)], [[_cell(row.get(name, "")) for name in columns] for row in worst]
        )
    print()
    for one in comparison["tensors"]:
        print(
            printable(
                f"Check: {one['tensor']} ({', '.join(one['holds'])}) is {one['fault']}: {one['detail']}."
            )
        )
    beyond = [_spoken(name) for name, loss in comparison["losses"].items() if not loss["within"]]
    print(f"Not within tolerance: {', '.join(beyond)}" if beyond else "Within tolerance")


def _half(photo: Image.Image, found: Detections, side: Side, loss: str) -> Image.Image:
    """Unmatched objects come first, since the first labels get the best places."""
    marks = [f"{loss} "] * len(side.lost) + ["borderline "] * len(side.borderline) + [""] * len(side.matched)
    found = found[[*side.lost, *side.borderline, *side.matched]]
    words = zip(marks, found.class_name, found.confidence, strict=True)
    return draw(photo, found, [f"{mark}{name} {score:.2f}" for mark, name, score in words])


def side_by_side(
    photo: Image.Image, reference: Detections, candidate: Detections, pairing: Pairing
) -> Image.Image:
    picture = Image.new("RGB", (2 * photo.width + _GAP, photo.height), "white")
    picture.paste(_half(photo, reference, pairing.reference, "MISSED"))
    picture.paste(_half(photo, candidate, pairing.candidate, "ADDED"), (photo.width + _GAP, 0))
    return picture
