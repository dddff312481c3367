"""Parameters at and past their bounds give an answer or a PoolError, from every function."""

import contextlib
import os
import random

import pytest

import poolhouse
from tests.cases import DIALECTS, TYPES, case

SIZES = [0, 1, 2, 7, 2**31 - 1, 2**32 + 2, 2**40, 2**40 + 1]
SCALES = [1.2e-38, 1e-30, 1e-7, 1e30, 3.4e38, 1e39]
STORED = [-(2**63), -(2**31), -129, 0, 255, 2**31, 2**63 - 1]
RANGES = [[-3e38, 3e38], [0, 1e-40], [-1e-30, 0], [5, 6]]
EXTREMES = {
    **dict.fromkeys(["ksize", "strides", "dilations", "explicit_paddings", "divisor_override", "output_size"], SIZES),
    **dict.fromkeys(["input_scale", "output_scale"], SCALES),
    **dict.fromkeys(["input_zero_point", "output_zero_point"], STORED),
    **dict.fromkeys(["output_min", "output_max"], (*STORED, 1e300, -0.5)),
    **dict.fromkeys(["input_range", "output_range"], RANGES),
    "p": [5e-324, 1e-9, 1000, 2.0**40, 1e300],
    "output_dtype": TYPES,
    "activation": ["RELU6"],
}


def ask_everything(x, p, draw):
    about = poolhouse.output_shape(x.shape, x.dtype, **p)
    with contextlib.suppress(poolhouse.PoolError):
        poolhouse.output_shape([draw.choice([None, size]) for size in x.shape], x.dtype, **p)
    with contextlib.suppress(poolhouse.PoolError):
        compile(poolhouse.translate(x.shape, x.dtype, to=draw.choice(DIALECTS), **p)["snippet"], "snippet", "exec")
    told = poolhouse.explain(x, index=[-1] * x.ndim, **p)
    if max(about["shape"]) < 200:
        y = poolhouse.pool(x, **p)
        y = y[0] if isinstance(y, tuple) else y
        assert list(y.shape) == about["shape"]
        assert told["value"] == y.flat[-1] or (told["value"] != told["value"] and y.flat[-1] != y.flat[-1])
        assert poolhouse.compare(x, expected=y[::-1], **p)["groups"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("first", range(0, int(os.environ.get("POOLHOUSE_TEST_CASES", "1200")), 200))
@pytest.mark.sweep
def test_extreme_parameters(first):
    answered = 0
    for seed in range(first, first + 200):
        draw, (x, p) = random.Random(seed), case(seed)
        p |= {name: draw.choice(EXTREMES[name]) for name in draw.sample(list(EXTREMES), draw.randint(1, 2))}
        with contextlib.suppress(poolhouse.PoolError):
            ask_everything(x, p, draw)
            answered += 1
    assert answered > 20
