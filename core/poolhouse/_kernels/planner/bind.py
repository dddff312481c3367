"""From a layer and its arrays to a job that is ready to run."""

import functools
import os

from ..._errors import refusal
from ..._layer.layer import Layer
from ..._machine import default_threads
from ..._types import DTYPES
from ..compiled import Binding, InstructionSet, Job, Kernels, Signature, best_job, instruction_sets
from .recipe import Essentials, essentials, recipe
from .weights import NANOSECONDS, table_of

for _isa in instruction_sets():
    _isa.weigh(NANOSECONDS[table_of(_isa)])


@functools.cache
def instruction_set() -> InstructionSet:
    available = {isa.name: isa for isa in instruction_sets()}
    name = os.environ.get("POOLHOUSE_ISA", "").lower() or list(available)[-1]
    if name not in available:
        raise refusal("POOLHOUSE_ISA", f"a set that this CPU has: {' or '.join(available)}", name)
    return available[name]


@functools.lru_cache(256)
def _kernels(layer: Essentials, careful: bool) -> list[Kernels]:
    """AVX-512 has kernels only for common work, and loses where few lanes are filled, so AVX2 competes with it."""
    isa, made = instruction_set(), recipe(layer, careful)
    highest = Kernels(isa, made)
    if isa.name != "avx512":
        return [highest]
    avx2 = Kernels(instruction_sets()[1], made)
    return [avx2, highest] if highest.reduces_vectors else [avx2]


def _job(layer: Layer, strides: tuple[int, ...], out_strides: tuple[int, ...], careful: bool) -> Job:
    return best_job(_kernels(essentials(layer), careful), layer, strides, out_strides)


@functools.lru_cache(256)
def bind(layer: Layer, shape: tuple[int, ...], strides: tuple[int, ...], out_strides: tuple[int, ...]) -> Binding:
    job = _job(layer, strides, out_strides, False)
    careful = functools.partial(_job, layer, strides, out_strides, True)
    x = Signature(DTYPES[layer.arithmetic.in_type], shape, strides)
    out = Signature(DTYPES[layer.arithmetic.out_type], layer.output_shape, out_strides)
    return Binding(job, careful, default_threads, x, out)
