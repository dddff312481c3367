from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._layer.arithmetic import Arithmetic
from .._layer.backward import Backward
from .._layer.missing import Detour
from .._layer.windows import Axis
from .._types import Array
from .planner.recipe import Recipe
from .reduction import Arrays, Layout, Reduction

class InstructionSet:
    name: str
    def weigh(self, nanoseconds: Mapping[str, float]) -> None: ...

def instruction_sets() -> list[InstructionSet]: ...

class Kernels:
    reduces_vectors: bool
    def __init__(self, isa: InstructionSet, recipe: Recipe) -> None: ...

class Job: ...

class SummingJob(Job):
    def __init__(
        self, kernels: Kernels, reduction: Reduction, strides: Sequence[int], out_strides: Sequence[int]
    ) -> None: ...

def best_job(
    choices: Sequence[Kernels],
    reduction: Reduction,
    strides: Sequence[int],
    out_strides: Sequence[int],
    scratch: int,
    /,
) -> Job: ...

class Gathering:
    def __init__(self, isa: InstructionSet, useful_threads: int, default_threads: Callable[[], int]) -> None: ...
    def set_rule(
        self,
        numbers: Arithmetic,
        layouts: Sequence[Layout | None],
        acc_type: str,
        order: str,
        clamps: bool,
        bounds: Any,
        detour: Detour | None,
    ) -> None: ...
    def set_axes(self, axes: Sequence[Axis], layouts: Sequence[Layout | None], arrangement: Any) -> None: ...
    def reads_blocks_in_place(self) -> bool: ...
    def has_band_kernel(self, taps: int) -> bool: ...
    def __call__(self, arrays: Arrays, threads: int | None) -> None: ...

class Weighing(Gathering): ...

class BackwardJob:
    def set_threads(self, useful_threads: int, default_threads: Callable[[], int]) -> None: ...
    def __call__(self, first: Array, second: Array, out: Array, threads: int | None) -> bool: ...

class RecentJobs:
    def remember(self, job: BackwardJob, first: Array, second: Array, out: Array) -> None: ...
    def __call__(self, first: Any, second: Any, threads: Any) -> Array | None: ...

class GradientJob(BackwardJob):
    def __init__(
        self,
        isa: InstructionSet,
        rule: str,
        how: Backward,
        axes: Sequence[Axis],
        steps: Sequence[Sequence[int]],
        replicates: bool,
    ) -> None: ...

class UnpoolingJob(BackwardJob):
    def __init__(
        self,
        item_bytes: int,
        index_bytes: int,
        loops: Sequence[tuple[int, Sequence[int]]],
        outer: int,
        digits: Sequence[tuple[int, int]],
        limit: int,
        clears: bool,
        zero: int,
    ) -> None: ...

class Binding:
    def __init__(self, plan: Callable[[bool], Job], default_threads: Callable[[], int], out_dtype: Any) -> None: ...
    def recognizing(self, x: Array, out: Array) -> Binding: ...
    def __call__(self, arrays: Arrays, threads: int | None) -> None: ...

class Caller:
    def _remember(self, binding: Binding) -> None: ...
    def __call__(self, x: Any, out: Array | None = None, threads: int | None = None) -> Any: ...

def fingerprint(params: dict[str, Any]) -> tuple[Any, ...] | None: ...
