import asyncio

import numpy as np
import pytest

import poolhouse
from poolhouse_client import AsyncClient, Client, LimitError, PoolError
from tests.servers import Server

MAX = {"op": "max", "ksize": 2, "return_indices": True}


def comparable(answer):
    return {
        name: (one.shape, one.dtype, one.tobytes(), one.flags.writeable) if isinstance(one, np.ndarray) else one
        for name, one in answer.items()
    }


@pytest.mark.parametrize("dtype", ["int8", "bfloat16", np.float64])
def test_both_clients_give_the_librarys_answer(server, dtype):
    async def ask():
        async with AsyncClient(server.url) as client:
            return await client.vectors([1, 4, 4, 2], dtype, seed=2, **MAX)

    want = comparable(poolhouse.vectors([1, 4, 4, 2], dtype, seed=2, **MAX))
    with Client(server.url) as client:
        assert comparable(client.vectors([1, 4, 4, 2], dtype, seed=2, **MAX)) == comparable(asyncio.run(ask())) == want


@pytest.mark.parametrize(
    ("shape", "more", "parameter"),
    [
        (None, {}, "input"),
        (4, {}, "input"),
        ([None, 4, 4, 1], {}, "input"),
        ([0, 4, 4, 1], {}, "input"),
        ([1, 2**20, 2**20, 1], {}, "input"),
        ([1, 4, 4, 1], {"count": 0}, "count"),
        ([1, 4, 4, 1], {"seed": "a"}, "seed"),
    ],
)
def test_refusals(server, shape, more, parameter):
    with Client(server.url) as client, pytest.raises(PoolError) as refused:
        client.vectors(shape, **MAX, **more)
    assert refused.value.parameter == parameter


@pytest.mark.parametrize("limit", ["--max-output-bytes=4000", "--max-taps=4000", "--max-inflight-bytes=6MiB"])
@pytest.mark.sweep
def test_the_services_limits_hold(limit):
    with Server(limit) as server, Client(server.url) as client:
        with pytest.raises(LimitError) as refused:
            client.vectors([1, 6, 6, 8], "int8", op="avg", ksize=3, count=4096)
        assert refused.value.parameter == "count"
        fitted = client.vectors([1, 6, 6, 8], "int8", op="avg", ksize=3)
        whole = poolhouse.vectors([1, 6, 6, 8], "int8", op="avg", ksize=3)
        assert 1 <= len(fitted["inputs"]) < len(whole["inputs"])
        assert ["more would not fit" in " ".join(one["notes"]) for one in (fitted, whole)] == [True, False]


def test_expected_may_be_a_pair(server):
    x, layer = np.float32([1, 2, 4, 3]), {"op": "max", "ksize": 2, "data_format": "W"}
    values, indices = poolhouse.pool(x, **layer, return_indices=True)
    pairs = [(values, indices), [values, indices], (values, indices.astype("u4") + 1), (2, 4), [2, 4], ([2, 4], [1, 2])]
    with Client(server.url) as client:
        for expected in pairs:
            for keywords in (layer, layer | {"return_indices": True}):
                keywords = keywords | {"expected": expected}
                assert client.compare(x, **keywords) == poolhouse.compare(x, **keywords)
