"""What the two backward operations share: a second input, and a compiled job for each layout of their arrays."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from .._arrays.operation import Inputs, Op, Operation
from .._cached import cached_property
from .._kernels import BackwardJob
from .._types import Array

Strides = Sequence[int]


def resolver_of(of: Callable[..., Op], second: str) -> Callable[[Inputs], Op]:
    """Return a resolver that gives `of` the shape and the type of each input, and keeps its recent operations."""
    cached = functools.lru_cache(64)(of)

    def resolve(inputs: Inputs) -> Op:
        first, other = inputs["input"], inputs[second]
        return cached(first.shape, first.dtype, other.shape, other.dtype)

    return resolve


class BackwardOperation(Operation):
    runs_whole = True

    @abstractmethod
    def _plan(self, strides: Sequence[Strides], second_bytes: int) -> BackwardJob:
        """Return the job for the two inputs and the output, given their strides and the size of the second's cells."""

    @abstractmethod
    def reads(self, first: Array, second: Array) -> bool:
        """Return whether the kernel takes these inputs as they are, with no copy."""

    @cached_property
    def _jobs(self) -> dict[Any, BackwardJob]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        """A compiled job cannot be pickled, so a Dask worker plans its own."""
        return {name: value for name, value in vars(self).items() if name != "_jobs"}

    def job(self, first: Array, second: Array, output: Array) -> BackwardJob:
        layouts = (first.strides, second.strides, output.strides), second.itemsize
        if (job := self._jobs.get(layouts)) is None:
            if len(self._jobs) >= 16:
                self._jobs.clear()
            job = self._jobs[layouts] = self._plan(*layouts)
        return job
