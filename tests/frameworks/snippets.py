"""Run the snippets of seeded random layers. As a program, it does so for PyTorch on AVX-512."""

import itertools
import random
import sys

import numpy as np

import poolhouse
from poolhouse._frameworks import RUNTIMES
from tests.cases import assert_agrees, assert_same, case, values
from tests.reference import dtype_of


def quantized_average(seed, is_global):
    """A layer such as real models have, where runtimes differ most."""
    draw = random.Random(seed)
    dtype, sizes = draw.choice(["int8", "uint8", "uint8"]), [draw.randint(4, 12) for _ in "HW"]
    p = {
        "op": "avg",
        "input_scale": draw.choice([0.5, draw.uniform(0.01, 3)]),
        "input_zero_point": draw.randint(0, 127),
    }
    if draw.random() < 0.3:
        p |= {"output_scale": p["input_scale"] * draw.choice([1, 0.7, 2]), "output_zero_point": draw.randint(0, 127)}
    if is_global or draw.random() < 0.25:
        p["output_size"] = 1 if is_global else draw.randint(1, 4)
    else:
        size = draw.randint(2, 4)
        p |= {"ksize": size, "strides": draw.randint(1, 3), "count_include_pad": draw.random() < 0.6}
        p |= draw.choice([{}, {"padding": "SAME"}, {"explicit_paddings": size // 2}, {"ceil_mode": True}])
        p |= {"ceil_mode": True} if draw.random() < 0.2 else {}
    p |= {"data_format": draw.choice(["NHWC", "NCHW"]), "activation": draw.choice(["NONE"] * 4 + ["RELU6"])}
    p |= {"memory_format": "channels_last"} if draw.random() < 0.2 else {}
    channels = draw.choice([1, 3, 8, 16, 27, 64])
    return values(draw, [3, *sizes, channels] if p["data_format"] == "NHWC" else [3, channels, *sizes], dtype), p


def layers(source, seeds):
    runtime = RUNTIMES[source]
    is_global, first = runtime.dialect.is_global_average, 1000 * list(RUNTIMES).index(source)
    for seed in seeds:
        for x, p in (quantized_average(first + seed, is_global), case(first + 2 * seed), case(first + 2 * seed + 1)):
            if is_global:
                windows = ("ksize", "strides", "dilations", "padding", "explicit_paddings", "ceil_mode")
                p = {name: p[name] for name in p if name not in (*windows, "p", "return_indices")}
                p |= {"op": "avg", "output_size": 1}
            if runtime.dialect.lacks_quantized_average and p["op"] == "avg" and "input_scale" in p:
                p = {name: p[name] for name in p if not name.endswith(("_scale", "_zero_point"))}
            if "float" in x.dtype.name:
                x = values(random.Random(seed), x.shape, x.dtype.name, specials=False)
            yield x, p | runtime.params


def as_array(result):
    if isinstance(result, tuple):
        return tuple(map(as_array, result))
    if str(result.dtype) == "torch.bfloat16":
        return result.float().numpy().astype(dtype_of("bfloat16"))
    return np.asarray(result)


@np.errstate(invalid="ignore")
def assert_within(bound, got, want, x):
    if isinstance(want, tuple):
        assert_same(got[1], want[1])
        got, want = got[0], want[0]
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    limit = bound["absolute"] + bound["relative"] * np.abs(x.astype(np.float64)).max()
    distance = np.abs(got.astype(np.float64) - want.astype(np.float64))
    assert not (distance > limit).any(), f"{np.nanmax(distance)} off, against {bound}"


def check_layer(x, p, to, edit=str, avoid=()):
    """Return whether the translation is exact."""
    want, found = poolhouse.pool(x, **p), poolhouse.translate(x.shape, x.dtype, to=to, avoid=avoid, **p)
    scope, tensor = {}, x
    exec(edit(found["snippet"]), scope)
    if x.dtype.name == "bfloat16" and "torch" in scope:
        tensor = scope["torch"].from_numpy(x.astype(np.float32)).bfloat16()
    got = as_array(scope["pool"](tensor))
    if not found["exact"]:
        assert found["reasons"] and np.shape(got) == np.shape(want)
        if found["bound"]:
            assert_within(found["bound"], got, want, x)
    elif "int" in np.asarray(want[0] if isinstance(want, tuple) else want).dtype.name:
        assert_same(got, want)
    else:
        assert_agrees(got, want, x, p)
    return found["exact"]


def check(source, to, seeds, edit=str):
    """Whether each translation that ran is exact; and the faults, gathered to show every kind at once."""
    exact, faults = [], []
    for x, p in layers(source, seeds):
        try:
            exact.append(check_layer(x, p, to, edit))
        except poolhouse.PoolError:
            continue
        except Exception as error:
            faults.append(f"{to}: {error!r:.200}: {x.dtype} {x.shape} {p}")
    return exact, faults


if __name__ == "__main__":
    import torch

    assert torch.backends.cpu.get_cpu_capability() == "AVX512"
    for pair in itertools.product(RUNTIMES, ["pytorch", "pytorch/avx512"]):
        ran, found_faults = check(*pair, range(int(sys.argv[1])))
        assert any(ran) and not found_faults, "\n".join(found_faults)
