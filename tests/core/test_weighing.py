"""The weighing kernels, on every instruction set, against plain Python. POOLHOUSE_TEST_CASES sets how many seeds."""

import random
from fractions import Fraction

import numpy as np
import pytest

from poolhouse import PoolError, downsample
from tests import blocks, shares
from tests.blocks import assert_equal
from tests.sweeps import sampled

from .test_gathering import CASES, on_every_set  # noqa: F401 - a fixture

pytestmark = pytest.mark.filterwarnings("error")


@sampled("first", range(0, CASES, 100), every=6)
def test_random_shares(first, on_every_set):  # noqa: F811
    for seed in range(first, min(first + 100, CASES)):
        x, keywords = shares.case(random.Random(seed))
        if (want := shares.downsample(x, **keywords)) is None:
            with pytest.raises(PoolError, match="nodata is needed"):
                downsample(x, **keywords)
            continue
        for got in on_every_set(downsample, x, **keywords):
            assert_equal(got, want, (seed, x.shape, x.dtype, keywords))


def by_matrices(x, shape):
    """The sums of the blocks, by a matrix of shares for each axis."""
    for axis, (size, wanted) in enumerate(zip(x.shape, shape, strict=True)):
        if wanted < size:
            borders = np.arange(wanted + 1) * size
            running = np.insert(np.cumsum(x, axis), 0, 0, axis) * wanted
            within = np.expand_dims(borders % wanted, [at for at in range(x.ndim) if at != axis])
            x = np.diff(
                running.take(borders // wanted, axis) + x.take(borders // wanted, axis, mode="clip") * within, axis=axis
            )
    return x


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "float32", "float16"])
@sampled(
    ("shape", "output_shape"),
    [
        ((13, 9001), (9, 5003)),  # several items to a row
        ((21, 1700, 3), (8, 733, 3)),
        ((11, 90, 4), (7, 41, 4)),
        ((9, 20, 150), (4, 3, 150)),  # channels in pieces
        ((30, 7, 99), (4, 7, 99)),
        ((6, 4099), (5, 3)),  # blocks that are longer than a line
        ((3, 1025), (3, 1)),
        ((300, 701), (2, 300)),
        ((9, 11, 13, 17), (4, 5, 6, 7)),
        ((70_001,), (999,)),
    ],
    every=2,
)
def test_large_shapes_in_any_layout_on_threads(shape, output_shape, dtype, on_every_set):  # noqa: F811
    numbers = np.random.default_rng(0)
    x = numbers.integers(0, 250, shape)
    for weights, nodata in [
        (None, None),
        (numbers.integers(1, 9, shape), None),
        (numbers.integers(1, 9, (*shape[:-1], 1)), 251),
    ]:
        counted = np.broadcast_to(1 if weights is None else weights, shape)
        means = by_matrices(x * counted, output_shape) / by_matrices(counted, output_shape)
        want = (means if "float" in dtype else np.rint(means)).astype(dtype)
        for cells in (x.astype(dtype), np.asfortranarray(x.astype(dtype)), x[..., ::-1].astype(dtype)[..., ::-1]):
            for got in on_every_set(
                downsample, cells, output_shape=output_shape, weights=weights, nodata=nodata, threads=3
            ):
                assert_equal(got, want, (nodata, cells.strides))


def test_floats_have_the_same_bits_in_any_layout_and_on_every_set(on_every_set):  # noqa: F811
    numbers = np.random.default_rng(1)
    x, weights = numbers.normal(size=(14, 1300, 3)), numbers.random((14, 1, 3))
    for keywords in ({"factors": (1.7, 2.3, 1)}, {"factors": (3, 600.5, 1.5), "weights": weights, "op": "sum"}):
        layouts = (x, np.asfortranarray(x), np.ma.MaskedArray(x, x > 99))
        first, *others = (np.asarray(got) for one in layouts for got in on_every_set(downsample, one, **keywords))
        assert all(got.tobytes() == first.tobytes() for got in others)


@pytest.mark.parametrize("dtype", ["uint16", "int32", "uint64", "int64"])
def test_a_mean_of_integers_is_exact_whatever_their_size(dtype):
    x = blocks.cells(random.Random(2), (9, 10), dtype)
    for factors in ([Fraction(3, 2)] * 2, [Fraction(1_400_001, 1_000_000), Fraction(2_100_001, 999_999)]):
        assert_equal(downsample(x, factors), shares.downsample(x, factors))
