"""Choose among the families of kernels, and run the choice.

The pooling kernels (planner/, driver/ and vector/) take up to three pooled axes, and cells that are all valid. The
gathering kernels (gathering/) take any number of axes, skip missing cells and rank cells, but give no indices and do
not requantize. Where both could do the work they give the same bits, and the quicker one is chosen. The weighing
kernels (weighing/) take the blocks of `downsample` whose cells count unequally.
"""

import functools
import math
import os
from collections.abc import Callable

from .._errors import refusal
from .._layer.missing import NONE_MISSING
from . import gathering, passes, weighing
from .compiled import Binding, Gathering, InstructionSet, instruction_sets
from .planner.bind import bind, has_vector_kernels, up_to_avx2, with_letters
from .reduction import Arrays, Layouts, Reduction

Method = Callable[[Arrays, int | None], None]
"""A way to run one reduction, on arrays of one layout. The second argument is the most threads that it may use."""

_NARROW_INTEGERS = ("int8", "uint8", "int16", "uint16")
_FEWEST_TAPS_SUMMED = 128
"""The gathering kernels add a smaller block as quickly as the pooling kernels do."""
_MOST_TAPS_DEINTERLEAVED = 64
"""Larger blocks are quicker on the pooling kernels, even if a gathering kernel can deinterleave them in registers."""


@functools.cache
def instruction_set() -> InstructionSet:
    """Return the highest set that this CPU has, unless POOLHOUSE_ISA names another."""
    available = {isa.name: isa for isa in instruction_sets()}
    name = os.environ.get("POOLHOUSE_ISA", "").lower() or list(available)[-1]
    if name not in available:
        raise refusal("POOLHOUSE_ISA", f"an instruction set that this CPU has: {' or '.join(available)}", name)
    return available[name]


def _in_passes(steps: passes.Passes, reduction: Reduction) -> Method:
    def run(arrays: Arrays, threads: int | None) -> None:
        for step, its_arrays in steps(reduction, arrays):
            reduce(step, its_arrays, threads)

    return run


def _is_quicker_pooled(reduction: Reduction, gathered: Gathering) -> bool:
    """Return whether the pooling kernels should take these blocks.

    They skip no cells and add floats in another order, so they get only extremes, and sums of narrow integers.
    """
    numbers, taps = reduction.arithmetic, math.prod(axis.ksize for axis in reduction.axes)
    if numbers.missing not in (None, NONE_MISSING):
        return False
    if numbers.op in ("max", "min"):
        return numbers.out_type == numbers.in_type
    if numbers.in_type not in _NARROW_INTEGERS:
        return False
    if numbers.op == "sum":
        return numbers.out_type == "int32" and taps >= _FEWEST_TAPS_SUMMED
    is_deinterleaved = taps <= _MOST_TAPS_DEINTERLEAVED and gathered.reads_blocks_in_place()
    return numbers.op == "avg" and numbers.out_type == numbers.in_type and not is_deinterleaved


def _method_for_blocks(reduction: Reduction, isa: InstructionSet, layouts: Layouts) -> Method:
    """Choose for a reduction without letters. The gathering kernels can run any, but are not always the quickest."""
    gathered, (x, validity, out, out_validity) = gathering.plan(reduction, isa, layouts), layouts
    if validity or out_validity:
        return gathered
    if not (lettered := with_letters(reduction, x[0], out[0])):
        return gathered
    layer, strides, out_strides = lettered
    is_pooled = _is_quicker_pooled(reduction, gathered) and has_vector_kernels(layer, isa)
    return bind(layer, isa, strides, out_strides) if is_pooled else gathered


@functools.lru_cache(512)
def _method(reduction: Reduction, isa: InstructionSet, layouts: Layouts) -> Method:
    """Choose how to run a reduction. With letters its arithmetic may be any framework's, and that decides."""
    if reduction.shares:
        return weighing.plan(reduction, reduction.shares, up_to_avx2(isa), layouts)
    if not reduction.letters:
        return _method_for_blocks(reduction, isa, layouts)
    if not reduction.arithmetic.gathers:
        (strides, _), _, (out_strides, _), _ = layouts
        if min(strides) < 0:
            return _in_passes(passes.copy_then_reduce, reduction)
        return bind(reduction, isa, strides, out_strides)
    if gathering.can_finish(reduction.arithmetic):
        return gathering.plan(reduction, isa, layouts)
    return _in_passes(passes.gather_then_finish, reduction)


def reduce(
    reduction: Reduction, arrays: Arrays, threads: int | None, remember: Callable[[Binding], None] | None = None
) -> None:
    """Fill the output arrays. If one compiled call did it, `remember` gets that, to run it again without Python."""
    x, validity, out, out_validity = arrays[:4]
    validity_layout = None if validity is None else (validity.strides, validity.itemsize)
    out_validity_layout = None if out_validity is None else (out_validity.strides, out_validity.itemsize)
    layouts = (x.strides, x.itemsize), validity_layout, (out.strides, out.itemsize), out_validity_layout
    method = _method(reduction, instruction_set(), layouts)
    method(arrays, threads)
    if remember and isinstance(method, Binding):
        remember(method.recognizing(x, out))
