"""Choose the cheapest schedule for a layer, and bind it to the kernels."""

import functools
from collections.abc import Iterator, Sequence

from .._layer import Layer
from .._machine import default_threads, instruction_set
from .._types import DTYPES
from . import driver
from .arrangement import arrangements, packed_strides
from .cost import nanoseconds
from .methods import Problem, methods
from .recipe import recipe
from .schedule import Schedule

_THREAD_NANOSECONDS = 15_000
"""The least work that is worth waking a thread for."""


def schedules(
    layer: Layer, strides: Sequence[int], out_strides: Sequence[int], isa: driver.InstructionSet, careful: bool = False
) -> Iterator[Schedule]:
    made = recipe(layer, careful)
    for arrangement in arrangements(layer, strides, out_strides, made.grouped > 0):
        problem = Problem(layer, made, arrangement, isa)
        yield from filter(Schedule.is_small, (Schedule(problem, method) for method in methods(problem)))


def job_of(schedule: Schedule, threads: int) -> driver.Job:
    made = schedule.problem.recipe
    return driver.Job(
        schedule.problem.isa, schedule.for_driver(), made.of_input, made.of_partials, made.finishings, threads
    )


def _best_job(layer: Layer, strides: Sequence[int], out_strides: Sequence[int], careful: bool) -> driver.Job:
    timed = ((nanoseconds(one), one) for one in schedules(layer, strides, out_strides, instruction_set(), careful))
    time, schedule = min(timed, key=lambda pair: pair[0])
    threads = int(min(time // _THREAD_NANOSECONDS, driver.MOST_THREADS))
    if threads > 1:
        schedule.split(min(2 * threads, 16))
    return job_of(schedule, threads)


def bind(layer: Layer, strides: Sequence[int], out_strides: Sequence[int] | None) -> driver.Binding:
    in_type, out_type = DTYPES[layer.arithmetic.in_type], DTYPES[layer.arithmetic.out_type]
    packed = packed_strides(layer.output_shape, out_type.itemsize)
    out_strides = packed if out_strides is None else tuple(out_strides)
    best_job = functools.partial(_best_job, layer, strides, out_strides)
    return driver.Binding(
        best_job(False),
        driver.Signature(in_type, [layer.axes[letter].size for letter in layer.windows.data_format], strides),
        driver.Signature(out_type, layer.output_shape, out_strides),
        out_strides == packed,
        layer.numbering is not None,
        functools.cache(functools.partial(best_job, True)),
        default_threads,
    )
