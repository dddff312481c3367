"""Requests per second over loopback, by wrk, one worker each, in one run. The servers take turns."""

import argparse
import contextlib
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import poolhouse
from tests.servers import ROOT, Server, free_port
from tests.service.bodies import npy

from .layers import MODELS, Layer, sample
from .peers.onnx_model import of_layer
from .timing import machine, table

LAYERS = {"stem": MODELS[0], "tiny": Layer("tiny", "max", "float32", "NCHW", (1, 1, 4, 4), 2, 2, "VALID")}


def requests_per_second(url, body, content_type, folder, seconds):
    (folder / "body").write_bytes(body)
    script = f'wrk.method = "POST"; wrk.headers["Content-Type"] = "{content_type}"\n'
    script += 'wrk.body = io.open("body", "rb"):read("*a")'
    (folder / "post.lua").write_text(script)
    connections = 8 if len(body) < 10_000 else 2
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", "post.lua", url]
    printed = subprocess.check_output(command, cwd=folder, text=True)
    assert "Non-2xx" not in printed and "Socket errors" not in printed, printed
    return float(re.search(r"Requests/sec:\s+(\S+)", printed)[1])


def uvicorn(app, probe):
    flags = ["--port", "{port}", "--no-access-log", "--lifespan", "off", "--no-proxy-headers", "--no-server-header"]
    return Server(
        command=[sys.executable, "-m", "uvicorn", f"benchmarks.servers.plain:{app}", *flags], probe=probe, cwd=ROOT
    )


def mlserver(executable, folder):
    port = free_port()
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port(), "metrics_endpoint": None}
    (folder / "settings.json").write_text(
        json.dumps(settings | {"parallel_workers": 0, "debug": False, "gzip_enabled": False})
    )
    for name, layer in LAYERS.items():
        (folder / name).mkdir()
        (folder / name / "model.onnx").write_bytes(of_layer(layer).SerializeToString())
        model = {
            "name": name,
            "implementation": "onnx_runtime.Runtime",
            "parameters": {"uri": str(folder / name / "model.onnx")},
        }
        (folder / name / "model-settings.json").write_text(json.dumps(model))
    env = {"PYTHONPATH": str(ROOT / "benchmarks/servers")}
    return Server(command=[executable, "start", folder], port=port, env=env, probe="/v2/models/stem/ready", cwd=folder)


def json_bodies(layer):
    """Ours, and the inference protocol's; and the right answer."""
    x, params = (
        sample(layer.shape, layer.dtype),
        {name: layer.params[name] for name in ("op", "ksize", "strides", "padding", "data_format")},
    )
    tensor = {"shape": x.shape, "data": x.ravel().tolist()}
    theirs = {"inputs": [{"name": "x", "datatype": "FP32"} | tensor]}
    return json.dumps({"input": tensor} | params).encode(), json.dumps(theirs).encode(), poolhouse.pool(x, **params)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlserver", help="the mlserver command, in an environment with onnxruntime")
    parser.add_argument("--beside", type=Path, help="another checkout, with its compiled modules in place, as a peer")
    parser.add_argument("--seconds", type=int, default=3, help="for each round; the best counts")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ours, bare = stack.enter_context(Server()), stack.enter_context(uvicorn("bare", "/"))
        plain = stack.enter_context(uvicorn("app", "/docs"))
        ml = args.mlserver and stack.enter_context(mlserver(args.mlserver, folder))
        binary = npy(sample(MODELS[0].shape, "float32")), "application/x-npy"
        query = "/pool?op=max&ksize=3&strides=2&padding=SAME&data_format=NCHW"
        runs = {
            ("stem as .npy", "poolhouse"): (ours.url + query, *binary),
            ("stem as .npy", "bare ASGI"): (bare.url, *binary),
        }
        for name, layer in LAYERS.items():
            body, theirs, want = json_bodies(layer)
            label, peer = (
                f"{name} as JSON",
                {"stem": ("FastAPI with list[float]", "/pool"), "tiny": ("empty FastAPI route", "/empty")}[name],
            )
            runs[label, "poolhouse"] = f"{ours.url}/pool", body, "application/json"
            runs[label, peer[0]] = plain.url + peer[1], body, "application/json"
            answers = [ours.http.post("/pool", content=body).json()["output"]]
            if ml:
                runs[label, "MLServer"] = f"{ml.url}/v2/models/{name}/infer", theirs, "application/json"
                answers += ml.http.post(
                    f"/v2/models/{name}/infer", content=theirs, headers={"Content-Type": "application/json"}
                ).json()["outputs"]
            assert all(np.array_equal(np.float32(answer["data"]), want.ravel()) for answer in answers)
        if args.beside:
            path = ":".join(str(args.beside / part) for part in ("core", "service", "clients/cli"))
            other = stack.enter_context(Server(env={"PYTHONPATH": path}))
            for (label, name), (url, *sent) in list(runs.items()):
                if name == "poolhouse":
                    runs[label, "the other checkout"] = url.replace(ours.url, other.url), *sent
        turns = sorted(runs.items(), key=lambda run: run[0][0])
        rounds = [
            {key: requests_per_second(*run, folder, args.seconds) for key, run in turns} for _ in range(args.rounds)
        ]
    best = {key: max(one[key] for one in rounds) for key in runs}
    rows = [
        [label, f"{best[label, 'poolhouse']:.0f}", name, f"{rate:.1f}", f"{best[label, 'poolhouse'] / rate:.2f}x"]
        for (label, name), rate in best.items()
        if name != "poolhouse"
    ]
    print(machine(), table(["request", "poolhouse", "peer", "its rate", "ratio"], rows), sep="\n\n")


if __name__ == "__main__":
    main()
