"""The operators that stand for a port's unpool once it is written anew."""

import math

from ..._frameworks import RUNTIMES
from ..._frameworks import actions as act
from ..._frameworks.flow import Sizes
from ..._frameworks.framework import ModelFormat
from ..._frameworks.graph import Edge, GraphBuilder, TargetGraph
from ..._frameworks.rewriting import UnpoolReplacement
from ..._frameworks.sizes import Expression, Size
from ..._frameworks.target import Target
from ..._layer.geometry import spatial
from ..._layer.layer import Layer
from ..diff.unpools import UnpoolComparison
from ..measuring.sized import SizedLayer
from ..unpools.tracing import row_major
from .forms import NOT_ALONE, Unfixable


def _placement(layers: list[Layer], sides: Sizes, shape: list[Size]) -> act.Unpool:
    """Return an unpool that states its shape, with the max's windows, and with pads that keep those within it."""
    ksize, strides, pads = [], [], []
    for side, axes in zip(sides, zip(*(layer.spatial_axes for layer in layers), strict=True), strict=True):
        first, beyond = axes[0], max(axis.end - (side or axis.size) for axis in axes)
        ksize.append(1 if first.adaptive else first.span)
        strides.append(1 if first.adaptive else first.stride)
        pads.append([0, 0] if first.adaptive else [max(axis.before for axis in axes), max(beyond, 0)])
    return act.Unpool(shape, ksize, strides, pads, surplus=[1] * len(sides))


def _wanted_sides(pair: UnpoolComparison, own: Sizes) -> Sizes:
    """Return the source's sizes for the axes of the port's max, whose input has the sizes `own`."""
    source = pair.source.unpool
    if source.keeps_size:
        return own
    long = [size for size in source.sides if size != 1]
    if [size for size in source.max_sides if size != 1] != [size for size in own if size != 1] or None in own:
        raise Unfixable("The source's unpool has a size of its own, which holds only for the source's input.")
    if len(long) != len(own) - own.count(1):
        raise Unfixable(NOT_ALONE)
    return [1 if size == 1 else long.pop(0) for size in own]


def _scattered(graph: GraphBuilder, target: Target, values: Edge, indices: Edge, output: Edge) -> Edge:
    """Add a scatter into one row that has all the cells of the output."""

    def reshaped(x: Edge, shape: list[Size]) -> Edge:
        graph.action = act.Reshape(shape)
        return target.write(graph, graph.action, x, Edge(x.name, x.dtype, shape))

    assert target.unpooler
    rows = reshaped(values, [1, -1]), reshaped(indices, [1, -1])
    graph.action = scatter = act.Scatter([1, math.prod(output.shape)], 0)
    return reshaped(target.unpooler.write(graph, scatter, *rows, output._replace(shape=scatter.shape)), output.shape)


def unpool_replacement(pair: UnpoolComparison, model_format: ModelFormat) -> UnpoolReplacement:
    """Return the format's unpooling operator or a scatter, with nodes that number the right max's indices for it."""
    if not pair.maxes or not pair.is_fixable:
        raise Unfixable(NOT_ALONE)
    pool, port, target = pair.maxes.port, pair.port.unpool, RUNTIMES[model_format.framework].target
    given, dtype = pool.description["input"], pair.port.description["input"]["dtype"]
    if (
        pool.found.handle.indices is None
        or pool.found.is_column_major
        or pool.found.handle.graph is not port.handle.graph
    ):
        raise Unfixable("The max that it needs does not give indices that it can take.")
    ranks = {port.handle.graph.rank(port.handle.input) or len(pool.letters), len(port.output_shape)}
    if ranks != {len(pool.letters)} or not pool.found.keeps_axes:
        raise Unfixable("Its values or its result do not have the axes of its max.")

    letters, space = pool.letters, spatial(pool.letters)
    own = {letter: size or Expression(letter.lower()) for letter, size in zip(letters, given["shape"], strict=True)}
    sides = _wanted_sides(pair, given["shape"][2:])
    result: dict[str, Size] = own | {letter: side for letter, side in zip(space, sides, strict=True) if side}
    action = _placement(SizedLayer(pool.params, given["shape"], given["dtype"]).layers, sides, [*result.values()])
    if not (unpooler := target.unpooler) or dtype in target.foreign_types:
        raise Unfixable(f"{model_format.runner.capitalize()} has no unpooling in {dtype}.")

    source, pooled = Edge("x", given["dtype"], [*own.values()]), [*own.values()][:2] + [1] * len(space)
    values, indices = Edge("y", dtype, pooled, number=-2), Edge("indices", "int64", pooled, number=-1)
    graph, numbered = GraphBuilder(source), indices
    is_per_plane = pool.params.runtime.dialect.index_order == "per_plane"
    if is_per_plane or result != own:
        # Indices that count the whole input need more only where a plane of the result has another, known size.
        more = row_major(result)["C"] if is_per_plane else row_major(result)["C"] - row_major(own)["C"]
        places = [(at, step) for at, step in enumerate([own["C"] * more, more]) if pooled[at] != 1]
        graph.action = act.Renumber([act.Digit(1, None, None, 1)], places)
        numbered = target.write(graph, graph.action, indices, indices)
    output = Edge("x", dtype, action.shape)
    if unpooler.has_operator(action, dtype):
        graph.action = action
        output = unpooler.write(graph, action, values, numbered, output)
    else:
        output = _scattered(graph, target, values, numbered, output)
    tensors = {source.number: pool.found.handle.input, indices.number: pool.found.handle.indices}
    tensors[values.number] = port.handle.input
    return UnpoolReplacement(
        port.handle, TargetGraph(source, graph.nodes, [output]), tensors, given["shape"][:2] + sides
    )
