"""The frameworks' own 16-bit gradients pass `compare`, however many windows hold a cell."""

import numpy as np
import pytest

import poolhouse

from . import real_backward

TORCH, FLOW = {"dialect": "pytorch", "data_format": "NCHW"}, {"dialect": "tensorflow", "data_format": "NHWC"}
DENSE, PADDED = {"ksize": [13, 13], "strides": [1, 1]}, {"explicit_paddings": [[6, 6]] * 2}
LP = TORCH | DENSE | {"op": "lp", "explicit_paddings": [[0, 0]] * 2}
LAYERS = [
    *(TORCH | DENSE | PADDED | {"op": op} for op in ("avg", "sum", "max")),
    TORCH | DENSE | PADDED | {"op": "avg", "data_format": "NHWC", "count_include_pad": False},
    *(LP | {"ksize": [size] * 2, "p": p} for size in (2, 9) for p in (1, 1.5, 2, 3)),
    TORCH | {"op": "avg", "output_size": [31, 7]},
    *(FLOW | DENSE | {"op": op, "padding": "SAME"} for op in ("avg", "max")),
    FLOW | {"op": "avg", "output_size": [7, 9]},
]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("p", LAYERS, ids=lambda p: "-".join(map(str, p.values())))
@np.errstate(all="ignore")
def test_real_gradients_pass(p, dtype):
    shape = [{"N": 1, "C": 3}.get(letter, 16) for letter in p["data_format"]]
    made = poolhouse.vectors(shape, dtype, backward=True, count=3, **p)
    x, given = np.concatenate(made["inputs"]), np.concatenate(made["output_gradients"])
    theirs = getattr(real_backward, p["dialect"])(x, given, p)
    report = poolhouse.compare(x, output_gradient=given, expected=theirs, printed="neither", dialects=p["dialect"], **p)
    assert report["matches"], report


@pytest.mark.parametrize(
    ("dialect", "letters"), [("pytorch", "NCHW"), ("pytorch", "NCDHW"), ("tensorflow", "NHWC"), ("tensorflow", "NDHWC")]
)
@np.errstate(all="ignore")
def test_real_gradients_pass_every_case_of_a_max(dialect, letters):
    rank = len(letters) - 2
    p = {"op": "max", "ksize": [2] * rank, "strides": [2] * rank, "dialect": dialect, "data_format": letters}
    p |= {"explicit_paddings": [[0, 0]] * rank} if dialect == "pytorch" else {"padding": "VALID"}
    made = poolhouse.vectors([{"N": 1, "C": 3}.get(letter, 6) for letter in letters], backward=True, **p)
    x, given = np.concatenate(made["inputs"]), np.concatenate(made["output_gradients"])
    assert (x == np.finfo(x.dtype).min).any()
    theirs = getattr(real_backward, dialect)(x, given, p)
    report = poolhouse.compare(x, output_gradient=given, expected=theirs, printed="neither", dialects=dialect, **p)
    assert report["matches"], report
