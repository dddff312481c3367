"""`gradient` and `unpool` on seeded random layers that are rich in ties, beside the real frameworks."""

import collections
import random

import numpy as np
import pytest

import poolhouse
from tests.backward_reference import FLOATS, rich_in_ties
from tests.cases import CHANNELS, assert_same

from . import real, real_backward


def sliding(draw, dialect, last):
    """The shape of a batch, and windows that every framework takes."""
    rank = draw.randint(1, 3)
    sizes, space = [draw.randint(4, 12 if rank < 3 else 7) for _ in range(rank)], "DHW"[-rank:]
    batch, channels = draw.randint(1, 2), draw.choice(CHANNELS[:16])
    p = {"dialect": dialect, "data_format": f"N{space}C" if last else f"NC{space}"}
    p |= {"ksize": [draw.randint(1, 4) for _ in sizes], "strides": [draw.randint(1, 3) for _ in sizes]}
    return [batch, *sizes, channels] if last else [batch, channels, *sizes], p


def adaptive(draw, p, most):
    outputs = [1] * len(p["ksize"]) if draw.random() < 0.3 else [draw.randint(1, most) for _ in p["ksize"]]
    return {name: p[name] for name in ("dialect", "data_format", "op")} | {"output_size": outputs}


def pytorch_layer(draw):
    shape, p = sliding(draw, "pytorch", draw.random() < 0.5)
    p["op"] = op = draw.choice(["max", "max", "min", "avg", "avg", "sum", "lp"])
    if op in ("max", "min", "avg") and draw.random() < 0.25:
        return shape, adaptive(draw, p, 9)
    p["explicit_paddings"] = [[draw.randint(0, size // 2) * (op != "lp")] * 2 for size in p["ksize"]]
    p["ceil_mode"] = draw.random() < 0.4
    if op in ("max", "min") and draw.random() < 0.3:
        p["dilations"] = [draw.randint(1, 3) for _ in p["ksize"]]
    if op == "avg":
        p["count_include_pad"] = draw.random() < 0.5
        p |= {"divisor_override": 5} if len(shape) > 3 and draw.random() < 0.2 else {}
    return shape, p | ({"p": draw.choice([1, 2, 2, 3, 4, 1.5, 0.5])} if op == "lp" else {})


def tensorflow_layer(draw):
    shape, p = sliding(draw, "tensorflow", True)
    p["op"], form = draw.choice(["max", "max", "min", "avg"]), draw.random()
    if form < 0.25:
        return shape, adaptive(draw, p, 5)
    if form < 0.45 and p["op"] != "avg" and len(shape) < 5:
        return shape, p | {"explicit_paddings": [[draw.randrange(size) for _ in "ab"] for size in p["ksize"]]}
    if form > 0.85:
        dilations = [draw.randint(1, 3) for _ in p["ksize"]]  # tf.nn.pool takes no stride or padding with them
        return shape, p | {"dilations": dilations, "strides": [1] * len(dilations), "padding": "VALID"}
    return shape, p | {"padding": draw.choice(["SAME", "VALID"])}


def tensors(draw, shape, p):
    """An input and a gradient for its output. Some are whole numbers, which a framework's 16 bits hold exactly."""
    x = rich_in_ties(draw, shape, draw.choice(FLOATS), specials=draw.random() < 0.4)
    generator, outputs = np.random.default_rng(draw.getrandbits(32)), poolhouse.output_shape(shape, **p)["shape"]
    given = generator.integers(-3, 4, outputs).astype(float) if x.itemsize == 2 else generator.normal(0, 4, outputs)
    if draw.random() < 0.1:
        given[generator.random(outputs) < 0.1] = draw.choice([np.nan, np.inf])
    if p["op"] == "lp":  # PyTorch's powers would underflow or cancel in the input's type, and a slope may be infinite
        x, given = np.rint(x), np.abs(given)
    return x, given.astype(x.dtype)


def is_exact(x, p):
    """Whether the framework adds the same terms as we do, in the same order."""
    if p["op"] in ("avg", "lp"):
        return p["dialect"] == "pytorch" and p["op"] == "avg" and x.itemsize > 2 and "ksize" in p
    return p["dialect"] == "pytorch" or (x.ndim < 5 and "ksize" in p)


def assert_close(got, want, x, given, p):
    """The room is relative to the gradient that the absolute values of `given` lead to."""
    relative = {"bfloat16": 2**-5, "float16": 2**-8, "float32": 1e-5, "float64": 1e-12}[x.dtype.name]
    magnitudes = np.abs(poolhouse.gradient(x, np.abs(given), **p).astype(float))
    close = np.isclose(got.astype(float), want.astype(float), 0, relative * np.nan_to_num(magnitudes), equal_nan=True)
    assert close.all(), f"at {np.argwhere(~close)[0]}: {got[~close][0]}, expected {want[~close][0]}. {x.dtype} {p}"


@pytest.mark.parametrize(
    ("dialect", "layer", "seeds", "ops"),
    [("pytorch", pytorch_layer, 1500, 5), ("tensorflow", tensorflow_layer, 900, 3)],
)
@np.errstate(all="ignore")
def test_random_gradients(dialect, layer, seeds, ops):
    compared = collections.Counter()
    for seed in range(seeds):
        draw = random.Random(seed)
        shape, p = layer(draw)
        try:
            x, given = tensors(draw, shape, p)
        except poolhouse.PoolError:
            continue
        if (want := getattr(real_backward, dialect)(x, given, p)) is None:
            continue
        got = poolhouse.gradient(x, given, **p)
        if is_exact(x, p):
            assert_same(got, want, f"{seed} {x.dtype} {p}", any_zero=True)
        else:
            assert_close(got, want, x, given, p)
        compared[p["op"], x.ndim] += 1
    assert len(compared) == 3 * ops and min(compared.values()) > 10 and compared.total() > 0.7 * seeds


def test_tensorflow_compiled_by_xla_settles_a_tie_in_3d_as_pytorch_does():
    x, p = rich_in_ties(random.Random(0), (1, 5, 6, 7, 3), "float32"), {"op": "max", "ksize": 3, "strides": 2}
    given = np.ones((1, 2, 2, 3, 3), np.float32)
    want = real.tf.function(real_backward.tape_gradient, jit_compile=True)(x, given, p | {"padding": "VALID"}).numpy()
    assert_same(poolhouse.gradient(x, given, dialect="pytorch", data_format="NDHWC", **p), want)
    assert (poolhouse.gradient(x, given, **p) != want).any()


def pooled(seeds, dialect):
    """Yield inputs with the sliding max that pools them, in a form that the dialect's framework can undo."""
    for seed in range(seeds):
        draw = random.Random(seed)
        shape, p = sliding(draw, dialect, dialect == "tensorflow" or (dialect == "pytorch" and draw.random() < 0.5))
        if dialect == "tensorflow":
            p["padding"] = draw.choice(["SAME", "VALID"])
        else:
            pads = [[draw.randint(0, size // 2) for _ in "ab"] for size in p["ksize"]]
            p["explicit_paddings"] = [[before, before if dialect == "pytorch" else after] for before, after in pads]
            p["ceil_mode"] = draw.random() < 0.3
        x = rich_in_ties(draw, shape, draw.choice(FLOATS) if dialect == "pytorch" else "float32", draw.random() < 0.3)
        yield draw, x, p | {"op": "max"}


def scrambled(draw, y, indices):
    """Other values, with indices that repeat and that need not lie in their windows."""
    generator = np.random.default_rng(draw.getrandbits(32))
    return generator.normal(0, 4, y.shape).astype(y.dtype), generator.integers(0, indices.max() + 1, y.shape)


@pytest.fixture
def one_thread():
    """PyTorch's threads race where two values have one index."""
    threads = real.torch.get_num_threads()
    real.torch.set_num_threads(1)
    yield
    real.torch.set_num_threads(threads)


@pytest.mark.parametrize("dialect", ["pytorch", "onnx"])
def test_random_unpooling(dialect, one_thread):
    unpool, compared = getattr(real_backward, f"{dialect}_unpool"), collections.Counter()
    for draw, x, p in pooled(400, dialect):
        y, indices = getattr(real_backward, f"{dialect}_indices")(x, p)
        y, indices = scrambled(draw, y, indices) if draw.random() < 0.5 else (y, indices)
        layer = {name: value for name, value in p.items() if name != "ceil_mode"}  # no framework's unpooling takes it
        least = unpool(y, np.zeros_like(indices), p)
        cells = least.size // (1 if dialect == "onnx" else y.shape[0] * y.shape[p["data_format"].index("C")])
        assert_same(poolhouse.unpool(y, indices % cells, **layer), unpool(y, indices % cells, p), p)
        if dialect == "pytorch" or x.size >= least.size:  # onnxruntime refuses fewer cells than its default has
            want = unpool(y, indices, p, x.shape)
            for keywords in (layer, p):
                assert_same(poolhouse.unpool(y, indices, output_shape=x.shape, **keywords), want, p)
            compared[x.shape == least.shape] += 1
    assert min(compared[False], compared[True]) > 50


def test_unpooling_with_the_indices_of_tensorflow():
    """Where windows overlap, `scatter_nd` adds the values that have one index, so there it must differ."""
    repeated = collections.Counter()
    for _, x, p in pooled(300, "tensorflow"):
        if x.ndim == 4:
            x = np.nan_to_num(x, posinf=9, neginf=-9) + 10
            y, indices = real.tensorflow(x, p | {"return_indices": True})
            got = poolhouse.unpool(y, indices, output_shape=x.shape, **p)
            counts = real_backward.tensorflow_unpool(np.ones_like(y), indices, x.shape)
            assert_same(got, np.where(counts > 0, x, 0), p)
            np.testing.assert_allclose(got * counts, real_backward.tensorflow_unpool(y, indices, x.shape), 1e-6)
            repeated[counts.max() > 1] += 1
    assert min(repeated[False], repeated[True]) > 10
