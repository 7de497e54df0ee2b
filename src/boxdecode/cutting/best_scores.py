"""Give a cut model one more output for each level: each anchor's best class score."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import ModelProto, helper, numpy_helper

from boxdecode.cutting.graphs import Graph, Tensors, declared, runner
from boxdecode.cutting.proving import Proven
from boxdecode.decoder.described import described_decoder
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.declared_outputs import Declared, RuntimePorts
from boxdecode.exports.excerpts import Excerpt
from boxdecode.families.recipe import Level, Recipe
from boxdecode.planning.bounds import takes_bounds

_AXES_AS_INPUT = 18  # the opset from which `ReduceMax` takes them so


def _needless(reason: str) -> BoxDecodeError:
    return BoxDecodeError("best_score", f"{reason}, so leave it off; nothing was written")


def _check_it_helps(recipe: Recipe) -> None:
    if not takes_bounds(recipe):
        raise _needless("this model has an objectness or a background, which a best score cannot improve on")
    if recipe.levels[0].channels["scores"].count == 1:
        raise _needless("this model has one class, which is its own best score")


class _Writer:
    """Appends nodes to a copy of a model."""

    def __init__(self, model: Any, image: str) -> None:
        self.model = ModelProto()
        self.model.CopyFrom(model)
        self._taken = {*Graph(model, image).writers, *(one.name for one in model.graph.initializer)}
        self.opset = next(one.version for one in model.opset_import if one.domain in ("", "ai.onnx"))

    def _fresh(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def node(self, operator: str, source: str, ending: str, *lists: Sequence[int], **attributes: Any) -> str:
        """The name of its result. `lists` are its further inputs."""
        result, graph = self._fresh(f"{source}_{ending}"), self.model.graph
        names = [self._fresh(f"{result}_{index}") for index in range(len(lists))]
        for name, numbers in zip(names, lists, strict=True):
            value = numpy_helper.from_array(np.array(numbers, np.int64))
            graph.node.append(helper.make_node("Constant", [], [name], name, value=value))
        graph.node.append(helper.make_node(operator, [source, *names], [result], result, **attributes))
        return result


def _reduced(writer: _Writer, output: Declared, excerpt: Excerpt, level: Level) -> tuple[str, Excerpt]:
    """The tensor of best scores, which has the axes of the classes, and how it is read."""
    scores, name = level.channels["scores"], str(output.key)
    assert output.shape
    if excerpt.axes.count("C") != 1 or scores.port.channels != level.anchors * scores.count:
        raise _needless(f"the classes of {name} do not lie along one axis")
    slices, axis = excerpt.slices("inputs", output.shape), excerpt.axes.index("C")
    spans = [range(length)[one] for length, one in zip(output.shape, slices, strict=True)]
    if excerpt.take:
        starts, ends, steps = zip(*((one.start, one.stop, one.step) for one in spans), strict=True)
        name = writer.node("Slice", name, "classes", starts, ends, range(len(spans)), steps)
    shape = list(map(len, spans))
    is_split = shape[axis] != scores.count
    if is_split:
        name = writer.node("Reshape", name, "anchors", [*shape[:axis], -1, scores.count, *shape[axis + 1 :]])
    axes, keeps = [axis + is_split], int(not is_split)
    if writer.opset >= _AXES_AS_INPUT:
        name = writer.node("ReduceMax", name, "best", axes, keepdims=keeps)
    else:
        name = writer.node("ReduceMax", name, "best", axes=axes, keepdims=keeps)
    return name, replace(excerpt, take=None, shape=excerpt.shape and (*level.grid, level.anchors))


def with_best_scores(proven: Proven, feed: Tensors) -> Proven:
    """Its description then skips cells. `feed` is a frame, on which the new outputs are checked."""
    description, ports = proven.description, proven.description.ports
    assert isinstance(ports, RuntimePorts)
    recipe = described_decoder(description, None, {}).plan.recipe
    _check_it_helps(recipe)
    writer, names, tensors = _Writer(proven.model, next(iter(feed))), [], list(proven.tensors)
    excerpts, heads = list(ports.excerpts), []
    for head, level in zip(description.params.heads, recipe.levels, strict=True):
        classes = ports.excerpts[head.scores_input]
        assert classes
        name, excerpt = _reduced(writer, ports.outputs[classes.output], classes, level)
        heads.append(replace(head, bound_input=len(excerpts)))
        excerpts.append(replace(excerpt, output=len(tensors)))
        tensors.append(tensors[classes.output])
        names.append(name)

    outputs = writer.model.graph.output
    outputs.extend(map(helper.make_empty_tensor_value_info, names))
    results = runner(writer.model)(feed)
    del outputs[-len(names) :]
    outputs.extend(declared(name, results[name]) for name in names)
    added = [Declared(name, (1, *results[name].shape[1:]), results[name].dtype) for name in names]
    ports = replace(ports, outputs=[*ports.outputs, *added], excerpts=excerpts)
    parts = ports.lay_out(tuple(results[str(one.key)][:1] for one in ports.outputs)).ports
    for head, bound in zip(heads, parts[-len(heads) :], strict=True):
        best = parts[head.scores_input].view.reshape(*bound.view.shape, -1).max(axis=-1)
        if not np.array_equal(bound.view, best):
            raise _needless(f"{bound.output.key} would not be the best of its classes")
    params = replace(description.params, heads=heads, skip_cells=True)
    return Proven(writer.model, replace(description, params=params, ports=ports), tensors, proven.agreement)
