"""A store's chunks, and the tiles in which the input is read. A tile holds whole chunks and whole blocks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

_CHUNK_CELLS = 2**20
_TILE_BYTES = 16 * 2**20
_LARGE_TILE_BYTES = 64 * 2**20
"""A tile may grow to this size, so that no chunk of the input is decoded twice."""


def _rounded_up(size: int, step: int) -> int:
    return -(-size // step) * step


class Grid(NamedTuple):
    shape: Sequence[int]
    itemsize: int
    block: Sequence[int]
    stored: Sequence[int]
    """The input's chunks."""

    def bytes_of(self, sizes: Sequence[int]) -> int:
        return math.prod(sizes) * self.itemsize

    def clipped(self, sizes: Sequence[int]) -> list[int]:
        return [min(pair) for pair in zip(sizes, self.shape, strict=True)]

    def _doubled(self, sizes: Sequence[int], axis: int) -> list[int]:
        return self.clipped([size * (2 if index == axis else 1) for index, size in enumerate(sizes)])

    def covering(self, sizes: Sequence[int], steps: Sequence[int]) -> list[int]:
        """Round `sizes` up to a multiple of `steps`, and to a multiple of themselves too unless that would be large."""
        aligned = self.clipped(list(map(math.lcm, sizes, steps)))
        if self.bytes_of(aligned) <= _LARGE_TILE_BYTES:
            return aligned
        return self.clipped(list(map(_rounded_up, sizes, steps)))

    def _least_tile(self, chunks: Sequence[int]) -> list[int]:
        return self.covering(self.stored, list(map(math.lcm, chunks, self.block)))

    def tile(self, chunks: Sequence[int], fastest_first: Sequence[int]) -> list[int]:
        tile = self._least_tile(chunks)
        for axis in fastest_first:
            while tile[axis] < self.shape[axis] and self.bytes_of(self._doubled(tile, axis)) <= _TILE_BYTES:
                tile = self._doubled(tile, axis)
        return tile

    def default_chunks(self, space: Sequence[int]) -> list[int]:
        """Choose chunks that are nearly cubes along the axes of space, which are given as z, y and x.

        If the input is stored in planes they are thin, as a tile would otherwise need many planes.
        """
        chunks = [1] * len(self.shape)
        for axis in space:
            stored = self.stored[axis] if self.stored[axis] < self.shape[axis] else 1
            in_step = math.lcm(self.block[axis], stored // (stored & -stored))  # doubling then meets `stored`
            chunks[axis] = in_step if in_step ** len(space) <= 8 * _CHUNK_CELLS else self.block[axis]
        chunks = self.clipped(chunks)
        room = max(_LARGE_TILE_BYTES, self.bytes_of(self._least_tile(chunks)))
        while math.prod(chunks) * 1.5 <= _CHUNK_CELLS:
            tries = [
                self._doubled(chunks, axis)
                for axis in sorted(space, key=lambda axis: (chunks[axis], -space.index(axis)))
            ]
            fitting = [one for one in tries if one != chunks and self.bytes_of(self._least_tile(one)) <= room]
            if not fitting:
                break
            chunks = fitting[0]
        return chunks
