"""Find the cut, and the reading of it, that give the uncut model's numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from boxdecode.cutting.agreement import CLEAR_SCORE, Agreement, DisagreementError
from boxdecode.cutting.endings import with_ending
from boxdecode.cutting.graphs import Graph, Tensors, declared, runner
from boxdecode.cutting.hypotheses import descriptions
from boxdecode.cutting.original import Evidence, Original
from boxdecode.cutting.tails import Tail
from boxdecode.decoder.decoder import Decoder
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.declared_outputs import RuntimePorts
from boxdecode.sources.descriptions import Description

_FEWEST_ROWS = 8  # with an object, for a proof
_MOST_LISTED = 12


@dataclass(frozen=True)
class Proven:
    """A cut model, its description, and the uncut model's tensor behind each of its outputs."""

    model: Any
    description: Description
    tensors: Sequence[str]
    agreement: Agreement


def _output_names(description: Description) -> list[str]:
    assert isinstance(description.ports, RuntimePorts)
    return [str(output.key) for output in description.ports.outputs]


def _unproven(reason: str) -> BoxDecodeError:
    return BoxDecodeError("model", f"{reason}; nothing was written")


def _reading(graph: Graph, decoder: Decoder, feed: Tensors) -> tuple[Original, Description, list[Evidence]]:
    tail, tried, failures = Tail(graph, feed), [], []
    for names in tail.cuts():
        if set(names) == set(graph.outputs):
            raise _unproven("its outputs are raw heads already, so there is no decode to cut off")
        tried.append(original := Original(graph, decoder, {name: tail.values[name] for name in names}, feed))
        try:
            frames = list(original.planted())
        except BoxDecodeError as refusal:
            failures.append(((-1, 2.0), f"its decode fails on other heads than its own ({refusal})"))
            continue
        if sum((frame.rows.confidence > CLEAR_SCORE).sum() for frame in frames) < _FEWEST_ROWS:
            failures.append(((-1, 1.0), "its decode keeps too few objects to prove any"))
            continue
        for description in descriptions(original):
            try:
                original.check(description, frames)
                return original, description, frames
            except BoxDecodeError as refusal:  # as when logits are read as probabilities
                failures.append(((-1, 0.0), f"{description.params.profile} is refused ({refusal})"))
            except DisagreementError as failure:
                failures.append((failure.progress, f"the nearest, {description.params.profile}, {failure}"))
    if not tried:
        raise _unproven("its outputs do not come from the heads of a network alone")
    shapes = ", ".join(str(head.shape) for head in list(tried[0].heads.values())[:_MOST_LISTED])
    reason = max(failures)[1] if failures else "no known form has such shapes"
    advice = ". Its decode is quantized, so cut the float model" * tried[0].is_rounded
    raise _unproven(f"no reading of its heads {shapes} gives its own numbers: {reason}{advice}")


def proven_cut(
    graph: Graph, decoder: Decoder, frames: Sequence[tuple[Tensors, Any]], scores: str, axis_order: str | None
) -> Proven:
    """`decoder` reads the uncut model, and `frames` are what that was fed, each with what it gave."""
    feed = frames[0][0]
    original, raw, planted = _reading(graph, decoder, feed)
    extended, description = with_ending(graph, raw, scores, axis_order)
    whole, names = Graph(extended, next(iter(feed))), _output_names(description)
    model = whole.part(names, feed)

    # The model that will be written is run on the images, and its last nodes on the planted heads.
    run, run_ending = runner(model), runner(whole.part(names, feed | original.heads))
    results = [run(fed) for fed, _ in frames]
    evidence = [
        replace(one, heads=original.one_frame(run_ending(original.as_fed(one.heads)))) for one in planted
    ]
    for heads, (_, outputs) in zip(results, frames, strict=True):
        evidence.append(Evidence(original.one_frame(heads), original.rows(outputs)))
    try:
        agreement = original.check(description, evidence)
    except DisagreementError as failure:
        raise _unproven(f"with scores as {scores}, the cut model {failure}") from None
    del model.graph.output[:]
    model.graph.output.extend(declared(name, like) for name, like in results[0].items())
    return Proven(model, description, _output_names(raw), agreement)
