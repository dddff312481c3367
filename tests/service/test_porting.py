"""What the porting routes give beyond the library's answers."""

import io
import json
import math
import subprocess
import zipfile

import numpy as np
import pytest

import poolhouse
from poolhouse._internal import HOOK, json_pieces
from tests.cases import accepted
from tests.servers import POOLHOUSE, Server

from .bodies import refusal, tensor


@pytest.mark.sweep
def test_listed_outputs_are_those_that_were_compared(server):
    for x, p, _ in accepted(range(120)):
        answer = server.http.post("/compare", json=p | {"input": tensor(x), "dialects": "all", "outputs": True}).json()
        for name, result in answer["dialects"].items():
            listed = answer["outputs"].get(name)
            assert (listed is None) == ("refused" in result)
            if listed:
                again = poolhouse.pool(x, **listed["params"])
                values = (again[0] if p.get("return_indices") else again).ravel().tolist()
                got = [float(one) if isinstance(one, str) else one for one in listed["data"]]
                np.testing.assert_array_equal(got, values, str((name, p)))
                marks = None if listed["gaps"] is None else sum(gap is not None for gap in listed["gaps"])
                assert marks == result["differences"]


def test_a_comparison_of_many_pieces_is_listed_in_full(server):
    x, layer = np.arange(2**17, dtype=np.int32) % 100, {"op": "max", "ksize": 1, "data_format": "W"}
    expected = x.copy()
    expected[[70_000, -1]] += [2, 5]
    body = layer | {"input": tensor(x), "expected": tensor(expected), "dialects": ["pytorch"], "outputs": True}
    answer = server.http.post("/compare", json=body).json()
    result, listed = answer["dialects"]["pytorch"], answer["outputs"]["pytorch"]
    assert (result["differences"], result["max_difference"], result["first_difference"]) == (2, 5, [70_000])
    assert listed["data"] == x.tolist() and listed["gaps"] == [gap or None for gap in (expected - x).tolist()]


@pytest.mark.parametrize("indent", [None, 2])
def test_an_answer_in_pieces_is_the_same_text_and_has_checkpoints(indent):
    def answer(lazily, nan):
        long = {"data": [0.5, nan, None, 2**70] * 25_000, "empty": lazily([]), "text": "a\nb"}
        return {"outputs": {"onnx": long}, "layers": lazily([{"notes": [], "shape": [1, [2]]}, {}]), "last": {}}

    calls = []
    token = HOOK.set(lambda: calls.append(None))
    pieces = list(json_pieces(answer(iter, math.nan), indent))
    HOOK.reset(token)
    assert b"".join(pieces).decode() == json.dumps(answer(list, "NaN"), indent=indent)
    assert len(calls) > 50 and max(map(len, pieces)) < 1 << 17


@pytest.mark.parametrize(("size", "outputs"), [(2**17 + 1, True), (1, "yes")])
def test_outputs_is_refused_by_name(server, size, outputs):
    body = {"input": tensor(np.zeros(size, np.int8)), "op": "max", "ksize": 1, "data_format": "W", "outputs": outputs}
    assert server.http.post("/compare", json=body).json()["parameter"] == "outputs"


def test_zipped_vectors_are_the_command_s_folder(server, tmp_path):
    body = {"input": {"shape": [1, 4, 4, 2], "dtype": "int8"}, "op": "max", "ksize": 2, "return_indices": True}
    reply = server.http.post("/vectors", json=body, headers={"Accept": "application/zip"})
    flags = "vectors made --shape 1,4,4,2 --dtype int8 --op max --ksize 2 --return-indices"
    subprocess.run([*POOLHOUSE, *flags.split()], cwd=tmp_path, check=True)
    with zipfile.ZipFile(io.BytesIO(reply.content)) as archive:
        zipped = {name: archive.read(name) for name in archive.namelist()}
    assert zipped == {f"vectors/{path.name}": path.read_bytes() for path in (tmp_path / "made").iterdir()}


@pytest.mark.parametrize("accept", ["application/json", "application/zip"])
def test_vectors_without_a_count_gives_the_cases_that_fit(accept):
    layer = {"input": {"shape": [1, 8, 56, 56]}, "op": "avg", "output_size": 1, "dialect": "pytorch"}
    with Server("--max-inflight-bytes", "128MiB") as small:
        reply = small.http.post("/vectors", json=layer, headers={"Accept": accept})
        assert reply.status_code == 200, reply.text
        if accept.endswith("json"):
            assert reply.json()["inputs"]["shape"][0] > 1 and "would not fit" in " ".join(reply.json()["notes"])
            assert refusal(small.http.post("/vectors", json=layer | {"count": 4096})) == (413, "count")
