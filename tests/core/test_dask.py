import itertools
import random

import dask
import dask.array as da
import numpy as np
import pytest

import poolhouse
from tests.cases import accepted, assert_same


def chunks_of(draw, size):
    cuts = sorted({0, size, *(draw.randint(0, size) for _ in range(draw.randint(0, 2)))})
    return tuple(b - a for a, b in itertools.pairwise(cuts))


def test_random_layers_at_random_chunkings():
    draw = random.Random(0)
    for x, p, want in accepted(range(250)):
        lazy = poolhouse.pool(da.from_array(x, [chunks_of(draw, size) for size in x.shape], name=False), **p)
        assert_same(dask.compute(lazy, scheduler="synchronous")[0], want, p)


def test_nothing_is_computed_until_asked():
    lazy = poolhouse.pool(da.ones((10**5, 10**5), chunks=5000), op="sum", ksize=3, strides=2, data_format="HW")
    assert (lazy.shape, lazy[2499:2501, 0].compute().tolist()) == ((49_999, 49_999), [9, 9])


def test_an_empty_batch_and_a_channel_window():
    assert poolhouse.pool(da.ones((0, 4, 4, 1)), op="max", ksize=2).compute().shape == (0, 2, 2, 1)
    assert poolhouse.pool(
        da.arange(6, chunks=2)[None], op="max", ksize=[1, 3], data_format="WC"
    ).compute().tolist() == [[2, 5]]


def test_out_is_refused():
    with pytest.raises(poolhouse.PoolError, match=r"^out "):
        poolhouse.pool(da.ones(4), op="max", ksize=2, data_format="W", out=np.ones(2))
