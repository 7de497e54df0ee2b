import json
import os
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import click

# One core each. OpenBLAS reads these when NumPy loads.
os.environ.update(OPENBLAS_NUM_THREADS="1", RAYON_NUM_THREADS="1")

import cv2
import pytest

from benchmarks.race import run
from tests.support import shared

# A suite is imported when its turn comes, so a missing library costs only the suites that need it.
SUITES = {
    "detection": "heads:detection",
    "pose": "heads:pose",
    "masks": "heads:masks",
    "oriented": "oriented:oriented",
    "exports": "exports:exports",
    "forms": "forms:forms",
    "calls": "exports:calls",
    "families": "families:families",
    "designs": "designs:designs",
    "rcnn": "suppression:rcnn",
    "stages": "stages:stages",
    "nms": "suppression:nms",
    "merge": "results:merging",
    "draw": "results:drawing",
    "storage": "sweep:storage",
    "shapes": "sweep:shapes",
    "cold": "sweep:cold",
    "preprocessing": "preprocessing:preprocessing",
    "frame": "whole_frame:whole_frame",
    "start-up": "start_up:report",
    "process": "process:report",
}
_STAND_INS = {name: name for name in shared.SHIPPED} | {
    "yolov8n__bus": "yolov8n__coffee",
    "yolo11n-pose__bus": "yolo11n-pose__astronaut",
    "yolov8n-seg__bus": "yolo26n-seg__astronaut",
    "yolov8n-seg__astronaut": "yolo26n-seg__astronaut",
}


def _labelled(race):
    """Targets were set on the float captures, so a race on shipped tensors has none."""
    label = shared.shipped_label()
    return replace(race, name=race.name + label, target=None) if label else race


def _results(suite):
    shared.stood_in.clear()
    try:
        for race in resolve_name(f"benchmarks.{SUITES[suite]}")():
            yield run(_labelled(race))
    except (ModuleNotFoundError, pytest.skip.Exception, pytest.fail.Exception) as missing:
        print(f"Skipped the rest of {suite}: {missing}", flush=True)


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))
@click.option("--save", type=Path, help="Also write the figures as JSON.")
@click.option("--chart", type=Path, help="Also draw the ratios.")
def main(suites, save, chart):
    """Race boxdecode against its peers. With no SUITES, run them all."""
    cv2.setNumThreads(1)
    if not shared.SHARED.is_dir():
        shared.stand_ins.update(_STAND_INS)
    results = {suite: list(_results(suite)) for suite in suites or SUITES}
    if save:
        save.write_text(json.dumps(results, indent=1))
    if chart:
        from benchmarks.chart import draw_chart

        draw_chart(results, chart, "On shipped, quantized tensors" if shared.stand_ins else "")


main()
