"""Which levels a pyramid has. Each is smaller than the one before."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from .._downsampling.levels import MOST_LEVELS, cumulative
from .._downsampling.params import Factors, as_factor
from .._errors import refusal
from .._layer.windows import block_count


class Level(NamedTuple):
    shape: tuple[int, ...]
    factors: Factors
    """Those from the level before."""


class Ladder:
    """All the levels that some factors make of a shape. Factors that shrink nothing join those of the next level."""

    def __init__(self, shape: Sequence[int], listed: Sequence[Sequence[float]], trims: bool) -> None:
        """`listed` has the factors of each level, of which the last repeat."""
        steps = [tuple(map(as_factor, one)) for one in (*listed, *[listed[-1]] * MOST_LEVELS)][:MOST_LEVELS]
        self.levels: list[Level] = []
        self._listed, self._repeated, self._ends_empty = len(listed), steps[-1], False
        last = tuple(shape)
        before: Factors = (1,) * len(shape)
        for factors in cumulative(steps):
            sizes = tuple(block_count(size, f, trims) for size, f in zip(shape, factors, strict=True))
            if 0 in sizes:
                self._ends_empty = True
                break
            if sizes != last:
                step = tuple(as_factor(Fraction(one) / other) for one, other in zip(factors, before, strict=True))
                self.levels.append(Level(sizes, step))
                last, before = sizes, factors

    def chosen(self, wanted: int | None, chunks: Sequence[int]) -> list[Level]:
        """Return so many levels, or by default up to the first that fits one chunk on the axes that go on shrinking."""
        most = len(self.levels) if self._ends_empty else MOST_LEVELS
        asked = self._listed if wanted is None else wanted
        if not self._listed <= asked <= most:
            allowed = f"at least {self._listed}, and for this input and these factors at most {most}"
            raise refusal("levels", allowed, asked)
        if wanted is not None:
            return self.levels[:wanted]
        for count, level in enumerate(self.levels, 1):
            sides = zip(level.shape, chunks, self._repeated, strict=True)
            if count >= self._listed and all(size <= chunk or factor == 1 for size, chunk, factor in sides):
                return self.levels[:count]
        return self.levels


def notes_on(levels: Sequence[Level], wanted: int | None) -> list[str]:
    if len(levels) >= (wanted or 1):
        return []
    count = f"{len(levels)} smaller level{'s' * (len(levels) != 1)}"
    return [f"it has {count}, as a further one would have the same size as the last."]
