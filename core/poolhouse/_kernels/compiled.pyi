from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._layer.layer import Layer
from .._layer.windows import Axis
from .._types import Array
from .gathering import Rule
from .planner.recipe import Recipe

class InstructionSet:
    name: str
    def weigh(self, nanoseconds: Mapping[str, float]) -> None: ...

def instruction_sets() -> list[InstructionSet]: ...

class Kernels:
    reduces_vectors: bool
    def __init__(self, isa: InstructionSet, recipe: Recipe) -> None: ...

class Job: ...

def best_job(choices: Sequence[Kernels], layer: Layer, strides: Sequence[int], out_strides: Sequence[int]) -> Job: ...
def run_gathering(
    isa: InstructionSet,
    rule: Rule,
    axes: Sequence[Axis],
    arrangement: tuple[int, int, int, list[int]],
    arrays: Sequence[Array | None],
    threads: int,
) -> None: ...

class Signature:
    def __init__(self, dtype: Any, shape: Sequence[int], strides: Sequence[int]) -> None: ...

class Binding:
    def __init__(
        self, job: Job, careful: Callable[[], Job], default_threads: Callable[[], int], x: Signature, out: Signature
    ) -> None: ...
    def fill(self, x: Array, out: Array, indices: Array | None, threads: int | None) -> None: ...

class Caller:
    def _remember(self, binding: Binding) -> None: ...
    def __call__(self, x: Any, out: Array | None = None, threads: int | None = None) -> Any: ...

def fingerprint(params: dict[str, Any]) -> tuple[Any, ...] | None: ...
