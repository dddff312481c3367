import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client

import poolhouse
from tests.cases import assert_same

VOLUME = np.random.default_rng(0).normal(size=(21, 30, 26)).astype(np.float32)


@pytest.fixture(scope="module")
def cluster():
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        yield client


@pytest.mark.parametrize("chunks", [(21, 30, 26), (8, 8, 8), (2, 30, 7), (20, 13, 25)])
@pytest.mark.parametrize(
    "layer",
    [
        {"op": "avg", "ksize": 2},
        {"op": "avg", "ksize": 5, "strides": 2, "padding": "SAME"},
        {"op": "max", "output_size": [4, 7, 9]},
    ],
)
def test_a_zarr_volume(cluster, tmp_path, layer, chunks):
    zarr.create_array(tmp_path / "in", data=VOLUME, chunks=chunks)
    lazy = poolhouse.pool(da.from_zarr(tmp_path / "in"), data_format="DHW", **layer)
    lazy.rechunk(4).to_zarr(tmp_path / "out")
    assert_same(zarr.open_array(tmp_path / "out")[:], poolhouse.pool(VOLUME, data_format="DHW", **layer))
