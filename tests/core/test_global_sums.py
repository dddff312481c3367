"""A global sum of floats has one order, in every layout, on every instruction set and on any number of threads."""

import math
import random

import numpy as np
import pytest

import poolhouse
from tests import reference
from tests.cases import assert_same
from tests.core.test_kernels import CASES, check_every_schedule
from tests.sweeps import sampled


def pairwise(terms):
    return terms[0] if len(terms) == 1 else pairwise(terms[: len(terms) // 2]) + pairwise(terms[len(terms) // 2 :])


def total_of(planes):
    """Add the cells of each plane as docs/reference/dialects.md says."""
    cells, own = planes.reshape(len(planes), -1).T, np.float64 if planes.dtype == np.float64 else np.float32
    total = np.zeros(len(planes), own if len(cells) <= 512 else np.float64)
    for start in range(0, len(cells), 512):
        block = np.zeros((512, len(planes)), own)
        block[: len(cells) - start] = cells[start : start + 512]
        groups = block.reshape(8, 8, 8, -1)
        total += pairwise([pairwise([pairwise(group[:, column]) for column in range(8)]) for group in groups])
    return total


def spread_out(seed, shape, dtype):
    """Values of so many sizes that nearly every addition rounds."""
    generator = np.random.default_rng(seed)
    return (generator.normal(size=shape) * 2.0 ** generator.uniform(-8, 8, shape)).astype(reference.dtype_of(dtype))


@sampled("first", range(0, CASES // 8, 10), every=8)
def test_random_global_averages(first):
    for seed in range(first, first + 10):
        draw = random.Random(seed)
        space = draw.choice(["W", "HW", "HW", "DHW"])
        lengths = {"W": [*range(16, 140), 511, 512, 513, 1024, 2500, 5000], "HW": range(4, 40), "DHW": range(3, 12)}
        sizes = [draw.choice(lengths[space]) for _ in space]
        batch, channels = draw.choice([1, 1, 2, 5]), draw.choice([1, 2, 3, 7, 8, 9, 16, 17, 64, 65, 128, 129, 272, 300])
        x = spread_out(
            seed, [batch, channels, *sizes], draw.choice(["float32"] * 3 + ["float64", "float16", "bfloat16"])
        )
        total = total_of(x.reshape(batch * channels, -1)).reshape(batch, channels, *[1] * len(space))
        want = reference.rounded(total / math.prod(sizes), x.dtype)
        for layout in (f"NC{space}", f"N{space}C"):
            p = {"op": "avg", "output_size": 1, "data_format": layout, "output_format": f"NC{space}"}
            laid = np.ascontiguousarray(reference.arranged(x, f"NC{space}", layout))
            assert_same(poolhouse.pool(laid, **p), want, p)
            holed, summing = np.where(laid > 1, laid.dtype.type(8192), laid), p | {"op": "sum"}  # a hole counts as 0
            with_zeros = poolhouse.pool(np.where(laid > 1, laid.dtype.type(0), laid), **summing)
            assert_same(poolhouse.pool(holed, nodata=8192, **summing), with_zeros, p)
            check_every_schedule(laid, p, draw, want)
        assert poolhouse.explain(laid, index=0, **p)["sum"] == total.flat[0]


@pytest.mark.parametrize("side", [7, 30])
def test_padding_and_dilation_leave_the_order_of_the_cells(side):
    x = spread_out(0, (20, 2 * side + 2, 2 * side), "float32")
    p = {"op": "sum", "ksize": side + 1, "dilations": 2, "strides": 99, "explicit_paddings": [[0, 0], [1, 2]]}
    want = total_of(x[:, ::2, 1::2]).astype(np.float32).reshape(-1, 1, 1)
    check_every_schedule(x, p | {"data_format": "CHW"}, random.Random(0), want)
    last = p | {"data_format": "HWC", "output_format": "CHW"}
    check_every_schedule(x.transpose(1, 2, 0).copy(), last, random.Random(0), want)


@pytest.mark.parametrize("cells", [65, 144, 289, 361, 512, 577, 900, 1444, 2304])
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_threads_that_share_parts_of_blocks_keep_the_order(cells, dtype):
    x = spread_out(cells, (cells, 139), dtype)
    want = reference.rounded(total_of(x.T.copy()), x.dtype)[None]
    check_every_schedule(x, {"op": "sum", "output_size": 1, "data_format": "WC"}, random.Random(cells), want)


@pytest.mark.parametrize("cells", [49, 784, 12544, 1000003])
@pytest.mark.parametrize("mean", [0, 1000])
def test_the_error_does_not_grow_with_the_window(cells, mean):
    x = np.random.default_rng(0).normal(mean, 1, (max(100000 // cells, 1), cells)).astype(np.float32)
    got = poolhouse.pool(x, op="avg", output_size=1, data_format="CW")[:, 0]
    assert (abs(got - x.mean(1, np.float64)) < 2e-7 * abs(x).mean(1)).all()


@pytest.mark.parametrize("layout", ["CW", "WC"])
def test_a_sum_of_negative_zeros_is_zero(layout):
    for cells in (49, 64, 512, 600):
        x = np.full([{"C": 20, "W": cells}[letter] for letter in layout], -0.0, np.float32)
        assert not np.signbit(poolhouse.pool(x, op="sum", output_size=1, data_format=layout)).any()


@pytest.mark.sweep
def test_threads_share_more_blocks_than_they_keep_at_once():
    x = np.broadcast_to(spread_out(0, (1, 1000, 64), "float32"), (8400, 1000, 64))
    layer = {"op": "sum", "output_size": 1, "data_format": "HWC"}
    assert_same(poolhouse.pool(x, threads=3, **layer), poolhouse.pool(x, threads=1, **layer))
