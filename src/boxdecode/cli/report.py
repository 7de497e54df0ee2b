"""Results as a table or as JSON."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from boxdecode.cli.text import printable
from boxdecode.results.detections import VISIBLE, Detections
from boxdecode.results.features import Features
from boxdecode.results.run_lengths import run_lengths


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    columns = (
        Column(name, justify="left" if n < text_columns else "right", overflow="fold")
        for n, name in enumerate(headers)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # so that no row of a file or a pipe is folded
    console.print(table)


def _point_columns(found: Features) -> dict[str, Iterable[object]]:
    x, y = ([f"{value:.1f}" for value in values] for values in found.xy.T)
    return {"score": [f"{score:.3f}" for score in found.confidence], "x": x, "y": y}


def _box_columns(found: Detections) -> dict[str, Iterable[object]]:
    columns: dict[str, Iterable[object]] = {
        "class": found.class_name,
        "score": [f"{score:.3f}" for score in found.confidence],
    }
    for name, values in zip(("x1", "y1", "x2", "y2"), found.xyxy.T, strict=True):
        columns[name] = [f"{value:.1f}" for value in values]
    if found.xywhr is not None:
        columns["degrees"] = [f"{angle:.1f}" for angle in np.degrees(found.xywhr[:, 4])]
    if found.level is not None:
        columns["level"] = found.level
    if found.keypoints is not None:
        columns["visible keypoints"] = (found.keypoints[..., 2] >= VISIBLE).sum(axis=1)
    if areas := [crop.pixels.sum() for crop in found.mask_crops()]:
        columns["mask pixels"] = areas
    return columns


def print_detections(found: Detections | Features) -> None:
    columns = _point_columns(found) if isinstance(found, Features) else _box_columns(found)
    if len(found):
        print_table(list(columns), zip(*columns.values(), strict=True))
    print(f"{len(found)} found in {found.image_size[0]} x {found.image_size[1]}")


def as_record(found: Detections | Features) -> dict[str, Any]:
    if isinstance(found, Features):
        return {"image_size": found.image_size} | {name: one.tolist() for name, one in found.arrays().items()}
    columns: dict[str, list[Any]] = {"class_name": found.class_name}
    columns |= {name: array.tolist() for name, array in found.arrays().items()}
    if (corners := found.corners) is not None:
        columns["corners"] = corners.tolist()
    if masks := run_lengths(found._masks, len(found), found.image_size):
        columns["mask"] = masks
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return {"image_size": found.image_size, "detections": rows}
