import json
import os
from pathlib import Path

import click

# One core each. OpenBLAS reads these when NumPy loads.
os.environ.update(OPENBLAS_NUM_THREADS="1", RAYON_NUM_THREADS="1")

import cv2

from benchmarks import (
    designs,
    exports,
    families,
    forms,
    heads,
    oriented,
    process,
    results,
    stages,
    start_up,
    suppression,
    sweep,
    whole_frame,
)
from benchmarks.chart import draw_chart
from benchmarks.race import run

SUITES = {
    "detection": heads.detection,
    "pose": heads.pose,
    "masks": heads.masks,
    "oriented": oriented.oriented,
    "exports": exports.exports,
    "forms": forms.forms,
    "calls": exports.calls,
    "families": families.families,
    "designs": designs.designs,
    "rcnn": suppression.rcnn,
    "stages": stages.stages,
    "nms": suppression.nms,
    "merge": results.merging,
    "draw": results.drawing,
    "storage": sweep.storage,
    "shapes": sweep.shapes,
    "cold": sweep.cold,
    "preprocessing": whole_frame.preprocessing,
    "frame": whole_frame.whole_frame,
    "start-up": start_up.report,
    "process": process.report,
}


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))
@click.option("--save", type=Path, help="Also write the figures as JSON.")
@click.option("--chart", type=Path, help="Also draw the ratios.")
def main(suites, save, chart):
    """Race boxdecode against its peers. With no SUITES, run them all."""
    cv2.setNumThreads(1)
    results = {suite: [run(race) for race in SUITES[suite]()] for suite in suites or SUITES}
    if save:
        save.write_text(json.dumps(results, indent=1))
    if chart:
        draw_chart(results, chart)


main()
