import itertools
import random

import dask
import dask.array as da
import numpy as np
import pytest
import xarray
import zarr

import poolhouse
from poolhouse._arrays import execute
from poolhouse._arrays.operation import Operation
from poolhouse._layer.windows import Axis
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


def test_with_out_a_lazy_input_is_computed_a_block_at_a_time(monkeypatch):
    monkeypatch.setattr(execute, "_TILE_BYTES", 256)
    for x, p, want in accepted(range(40)):
        out = np.empty_like(want[0] if isinstance(want, tuple) else want)
        with dask.config.set(scheduler="synchronous"):
            got = poolhouse.pool(da.from_array(x, name=False), out=out, **p)
        assert (got[0] if isinstance(got, tuple) else got) is out
        assert_same(got, want, p)


def test_out_does_not_drop_a_mask_that_dask_does_not_know_of():
    x = da.arange(4.0, chunks=2).map_blocks(lambda cells: np.ma.masked_equal(cells, 1), meta=np.empty(0))
    with pytest.raises(poolhouse.PoolError, match="masked array"):
        poolhouse.downsample(x, 2, out=np.empty(2))


@pytest.mark.parametrize("wrap", [zarr.array, lambda x, **more: xarray.DataArray(x, attrs=more["attributes"]).chunk(2)])
def test_zarr_and_xarray_stay_lazy_and_keep_their_fill_value(wrap):
    x = wrap(np.int16([1, -9, 3, 5, -9, -9]), attributes={"_FillValue": -9})
    row = {"op": "avg", "ksize": 2, "data_format": "W"}
    lazy = poolhouse.pool(x, **row)
    assert isinstance(lazy, da.Array) and lazy.compute().tolist() == [1, 4, -9]
    assert poolhouse.pool(x, out=np.empty(3, np.int16), **row).tolist() == [1, 4, -9]
    assert poolhouse.downsample(x, 2, out=np.empty(3, np.int16)).data.tolist() == [1, 4, -9]
    assert poolhouse.explain(x, index=0, **row)["value"] == 1


class Dot(Operation):
    """An operation with two inputs: the dot product of each window of three cells."""

    input_names, tensor_types, tile_cells = ("input", "weights"), {"output": "float64"}, 4
    axes = cost = resolver = None

    def __init__(self, axis):
        self.axes, self.output_shape = [axis], (axis.outputs,)

    def _cropped(self, axes, reads):
        return Dot(*axes)

    def run(self, inputs, outputs, threads):
        outputs["output"][...] = np.convolve(inputs["input"] * inputs["weights"], np.ones(3), "valid")


def test_an_operation_may_have_several_inputs():
    x, weights, dot = np.arange(20.0), np.arange(20.0) % 3, Dot(Axis(20, 18, 3))
    want = [x[at : at + 3] @ weights[at : at + 3] for at in range(18)]
    assert dot.apply({"input": x, "weights": weights}).tolist() == want
    assert dot.apply({"input": da.from_array(x, 7), "weights": da.from_array(weights, 4)}).compute().tolist() == want
