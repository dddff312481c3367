import base64
import io

import numpy as np

NPY = {"Content-Type": "application/x-npy"}
NPZ = {"Content-Type": "application/x-npz"}
RAW = {"Content-Type": "application/octet-stream"}
JSON = {"Content-Type": "application/json"}
TINY = {"input": {"shape": [1, 2, 2, 1], "dtype": "float32", "data": [1, 2, 3, 4]}, "op": "max", "ksize": 2}
FOUR = {"output": {"shape": [1, 1, 1, 1], "dtype": "float32", "data": [4.0]}}
IDENTITY = {"op": "max", "dialect": "pytorch", "ksize": 1, "data_format": "W"}


def tensor(x):
    return {"shape": x.shape, "dtype": x.dtype.name, "b64": base64.b64encode(x.tobytes()).decode()}


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def npz(save=np.savez, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def loaded(reply):
    assert reply.status_code == 200, reply.text
    return np.load(io.BytesIO(reply.content))


def refusal(reply):
    """(status, parameter) of a well-formed problem document."""
    problem = reply.json()
    assert reply.headers["Content-Type"] == "application/problem+json", reply.text
    assert problem["status"] == reply.status_code and problem["detail"] and problem["title"]
    return reply.status_code, problem["parameter"]


def head(length, path="/pool?op=max&ksize=1&data_format=W&dtype=uint8&shape={length}"):
    lines = [
        f"POST {path.format(length=length)} HTTP/1.1",
        "Host: test",
        "Content-Type: application/octet-stream",
        f"Content-Length: {length}",
    ]
    return "\r\n".join([*lines, "", ""]).encode()
