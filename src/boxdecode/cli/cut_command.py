"""`boxdecode cut`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from boxdecode.cli.flags import decoder_options, files_named
from boxdecode.cli.report import print_table
from boxdecode.cli.text import printable
from boxdecode.cutting.cutter import cut
from boxdecode.sources.files import check_targets


def cut_model(
    model: Path,
    out: Path,
    scores: str,
    axis_order: str | None,
    best_score: bool,
    images: Sequence[Path],
    pixels: str | None,
    **flags: Any,
) -> None:
    check_targets([out, out.parent / f"{out.stem}.toml"], files_named(flags))
    options = decoder_options(flags)
    done = cut(
        model,
        out,
        scores=scores,
        axis_order=axis_order,
        best_score=best_score,
        images=images,
        pixels=pixels,
        **options,
    )
    print_table(
        ["output", "holds", "shape"], [(one.name, ", ".join(one.roles), one.shape) for one in done.outputs], 3
    )
    proof = done.proof
    limits = f"{proof.pixels:.2g} px and {proof.score:.1g} in score"
    lines = [
        f"Reading: {done.decoder!r}",
        f"Proof: {proof.rows:,} rows agree with the uncut model's, to {limits}",
        f"Wrote {done.path} and {done.decoder_path}",
        "",
        f"For a compiler that cuts {model} itself:",
        f"  tensors: {' '.join(dict.fromkeys(one.tensor for one in done.outputs))}",
    ]
    if all(one.node for one in done.outputs):
        lines.append(f"  nodes: {' '.join(dict.fromkeys(one.node for one in done.outputs))}")
    if any(one.name != one.tensor for one in done.outputs):
        lines.append(
            "  Those are the raw heads. The saved decoder is for the outputs above, which have further nodes."
        )
    print("", *map(printable, lines), sep="\n")
