import asyncio

import pytest

import poolhouse
from poolhouse_client import AsyncClient, Client, PoolError
from tests.small_model import small_model

MODEL = small_model(name="NaN")


@pytest.mark.sweep
def test_both_clients_give_the_librarys_answer(server, tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(MODEL)

    async def ask():
        async with AsyncClient(server.url) as client:
            return await client.audit(path, to=["tosa", "onnx"])

    assert asyncio.run(ask()) == poolhouse.audit(path, to=["tosa", "onnx"])
    with Client(server.url) as client:
        assert client.audit(MODEL) == client.audit(str(path)) == poolhouse.audit(MODEL)


@pytest.mark.parametrize(
    ("model", "to", "parameter"),
    [(3, None, "model"), (b"?", None, "model"), ("missing.onnx", None, "model"), (MODEL, [], "to"), (MODEL, "", "to")],
)
def test_refusals(server, model, to, parameter):
    with Client(server.url) as client, pytest.raises(PoolError) as refused:
        client.audit(model, to=to)
    assert refused.value.parameter == parameter
