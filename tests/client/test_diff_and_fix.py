import os
import threading

import pytest

import poolhouse
from poolhouse_client import Client, LimitError, PoolError, _models
from tests.core.test_models import flatbuffer
from tests.small_model import one_average

SOURCE, PORT = flatbuffer("MAX_POOL_2D"), flatbuffer("AVERAGE_POOL_2D")


@pytest.fixture(scope="module")
def answers():
    return poolhouse.diff(SOURCE, PORT), poolhouse.fix(PORT, like=SOURCE)


def test_both_clients_give_the_librarys_answers(server, connect, answers, tmp_path):
    path, client = tmp_path / 'a "port".tflite', connect(server.url)
    path.write_bytes(PORT)
    fixed = client.fix(str(path), like=bytearray(SOURCE))
    assert (client.diff(SOURCE, path), fixed) == answers
    assert type(fixed["model"]) is bytes and fixed["changes"]


@pytest.mark.sweep
def test_names_stay_text(server):
    source, port = one_average("NaN"), one_average('"model": "AAAA"', counts_padding=0)
    with Client(server.url) as client:
        fixed = client.fix(port, like=source)
    assert fixed == poolhouse.fix(port, like=source) and fixed["changes"][0]["source"] == "NaN"


def test_a_form_is_whole_when_it_is_sent_again(tmp_path):
    (tmp_path / "port").write_bytes(PORT)
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[SOURCE], daemon=True).start()
    flow = _models.diff(tmp_path / "pipe", tmp_path / "port")
    call = next(flow)
    first, second = (b"".join(call.pieces()) for _ in range(2))
    assert first == second and SOURCE in first and PORT in first
    assert len(first) == int(call.headers["Content-Length"])


@pytest.mark.parametrize("bad", [3, b"?", "missing.onnx"])
def test_a_refusal_names_the_argument(server, bad):
    with Client(server.url) as client:
        for parameter, ask in [
            ("source", lambda: client.diff(bad, PORT)),
            ("port", lambda: client.diff(SOURCE, bad)),
            ("port", lambda: client.fix(bad, like=SOURCE)),
            ("like", lambda: client.fix(PORT, like=bad)),
            ("integer_only", lambda: client.fix(PORT, like=SOURCE, integer_only=bad)),
        ]:
            with pytest.raises(PoolError, match=f"^{parameter} ") as refused:
                ask()
            assert refused.value.parameter == parameter


@pytest.mark.parametrize(
    ("module", "name", "line"),
    [
        ("torch.export.exported_program", "ExportedProgram", "torch.export.save(program"),
        ("torch.nn.modules.module", "Module", "torch.export.export(model"),
        ("keras.src.models.model", "Model", 'model.save("model.keras")'),
    ],
)
def test_a_frameworks_own_model_is_refused_with_the_line_that_saves_it(server, module, name, line):
    class Net(type(name, (), {"__module__": module})):
        pass

    with Client(server.url) as client, pytest.raises(PoolError) as refused:
        client.diff(Net(), PORT)
    assert line in str(refused.value)


@pytest.mark.sweep
def test_models_past_the_limit(strict, connect):
    with pytest.raises(LimitError):
        connect(strict.url, api_key="sesame").fix(bytes(30000), like=SOURCE)


def test_translate_within_limits(server, connect):
    ragged = {"op": "max", "ksize": 2, "ceil_mode": True, "dialect": "pytorch", "to": "onnx"}
    rounded = {"op": "avg", "ksize": 2, "dialect": "onnx", "data_format": "NHWC", "input_scale": 0.5, "to": "tflite"}
    client = connect(server.url)
    for dtype, layer, limit in [
        ("float32", ragged, {"avoid": ["ceil_mode"]}),
        ("int8", rounded, {"integer_only": True}),
    ]:
        answer = client.translate([1, 3, 3, 3], dtype, **layer, **limit)
        assert answer == poolhouse.translate([1, 3, 3, 3], dtype, **layer, **limit)
        assert answer != client.translate([1, 3, 3, 3], dtype, **layer)
    for limit in ({"avoid": [3]}, {"avoid": 0}, {"integer_only": "yes"}):
        with pytest.raises(PoolError) as refused:
            client.translate([1, 3, 3, 3], **ragged, **limit)
        assert refused.value.parameter in limit
