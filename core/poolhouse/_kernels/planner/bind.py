"""Plan a reduction for the pooling kernels, whose axes are N, C, D, H and W."""

import functools
import math

from ..._layer.scratch import pooling_bytes
from ..._layer.windows import Axis
from ..._machine import default_threads
from ..._types import DTYPES
from ..compiled import Binding, InstructionSet, Job, Kernels, SummingJob, best_job, instruction_sets
from ..reduction import Reduction
from .recipe import Essentials, essentials, recipe
from .weights import NANOSECONDS, table_of

Strides = tuple[int, ...]

for _isa in instruction_sets():
    _isa.weigh(NANOSECONDS[table_of(_isa)])


def up_to_avx2(isa: InstructionSet) -> InstructionSet:
    return instruction_sets()[1] if isa.name == "avx512" else isa


@functools.lru_cache(256)
def _kernels(case: Essentials, isa: InstructionSet, careful: bool) -> list[Kernels]:
    """Return the kernels to choose from. AVX-512 loses where few lanes are filled, so AVX2 competes with it."""
    made = recipe(case, careful)
    highest = Kernels(isa, made)
    if isa.name != "avx512":
        return [highest]
    avx2 = Kernels(up_to_avx2(isa), made)
    return [avx2, highest] if highest.reduces_vectors else [avx2]  # AVX-512 has kernels only for common work


def has_vector_kernels(reduction: Reduction, isa: InstructionSet) -> bool:
    return _kernels(essentials(reduction), isa, False)[0].reduces_vectors


def bind(reduction: Reduction, isa: InstructionSet, strides: Strides, out_strides: Strides) -> Binding:
    """Return the quickest job for arrays with these strides, of which none is negative."""
    axes = reduction.by_letter()
    case, scratch = essentials(reduction), pooling_bytes(axes["W"], axes["C"].size)

    def job(careful: bool) -> Job:
        if reduction.interleaves:
            return SummingJob(_kernels(case, up_to_avx2(isa), careful)[0], reduction, strides, out_strides)
        return best_job(_kernels(case, isa, careful), reduction, strides, out_strides, scratch)

    return Binding(job, default_threads, DTYPES[reduction.arithmetic.out_type])


def with_letters(
    reduction: Reduction, strides: Strides, out_strides: Strides
) -> tuple[Reduction, Strides, Strides] | None:
    """Return the same work with its axes lettered in the order of memory, and the strides of those axes.

    Neighbouring axes that are not pooled become one. Return None if too many are left, or if a stride is negative.
    """
    axes, groups = reduction.axes, list[list[int]]()
    for at in sorted((at for at, axis in enumerate(axes) if axis.size > 1), key=lambda at: -strides[at]):
        last = groups[-1][-1] if groups else at
        follows = all(steps[last] == axes[at].size * steps[at] for steps in (strides, out_strides))
        if groups and follows and axes[last].ksize == axes[at].ksize == 1:
            groups[-1].append(at)
        else:
            groups.append([at])
    channels = "C" if groups and axes[groups[-1][0]].ksize == 1 else ""
    batch = "N" if len(groups) > len(channels) and axes[groups[0][0]].ksize == 1 else ""
    spatial = len(groups) - len(batch + channels)
    if spatial > 3 or min(strides + out_strides) < 0:
        return None
    letters, sizes = batch + "DHW"[3 - spatial :] + channels, [math.prod(axes[at].size for at in one) for one in groups]
    joined = tuple(Axis(size, size) if one[1:] else axes[one[0]] for one, size in zip(groups, sizes, strict=True))
    steps, out_steps = (tuple(given[one[-1]] for one in groups) for given in (strides, out_strides))
    return Reduction(reduction.arithmetic, joined, letters, letters), steps, out_steps
