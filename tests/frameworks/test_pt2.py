"""Programs that torch exports: `pool` with the params that are read must give what the module gives."""

import io
import random
import tracemalloc

import numpy as np
import pytest
import torch
import torch.ao.quantization.fx._decomposed  # it registers the operators of PT2E
from torch import nn
from torch.export import Dim, export
from torch.nn import functional as F

from poolhouse import PoolError, audit, diff, pool
from poolhouse._models.reading import read

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
QUANTIZED = torch.ops.quantized_decomposed


class Each(nn.Module):
    """It gives each function its own input."""

    def __init__(self, functions):
        super().__init__()
        self.functions = list(functions)

    def forward(self, inputs):
        return [function(x) for function, x in zip(self.functions, inputs, strict=True)]


def saved(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    return file.getvalue()


def both_forms(functions, inputs, **options):
    """Yield what is read from the file, before and after decomposition."""
    program = export(Each(functions), (list(inputs),), **options)
    yield read(saved(program))
    yield read(saved(program.run_decompositions()))


def random_window(rng, rank, kinds=("Max", "Avg", "LP", "AdaptiveAvg", "AdaptiveMax")):
    kind, sizes = rng.choice(kinds), [tuple(rng.randint(1, 3) for _ in range(rank)) for _ in range(2)]
    make, flag = getattr(nn, f"{kind}Pool{rank}d"), lambda: rng.random() < 0.5
    ksize, stride = sizes[0], rng.choice([None, sizes[1], 2])
    padding = tuple(rng.randint(0, size // 2) for size in ksize)
    if kind == "Max":
        return make(ksize, stride, padding, rng.randint(1, 2), return_indices=flag(), ceil_mode=flag())
    if kind == "Avg":
        more = {"divisor_override": rng.choice([None, None, 3])} if rank > 1 else {}
        return make(ksize, stride, padding, ceil_mode=flag(), count_include_pad=flag(), **more)
    if kind == "LP":
        return make(rng.choice([1, 2, 3, 1.5]), ksize[0] if rank == 1 else ksize, stride, ceil_mode=flag())
    size = rng.choice([1, ksize, (None, *ksize[1:]) if rank > 1 else 4])
    return make(size, **({"return_indices": flag()} if kind == "AdaptiveMax" else {}))


def random_layer(rng):
    rank = rng.randint(1, 3)
    shape = [2, 3, *(rng.randint(5, 9) for _ in range(rank))]
    if rng.random() < 0.8:
        return random_window(rng, rank), torch.rand(shape[rng.random() < 0.3 :]) + 0.1
    reduce, keepdim = rng.choice([torch.mean, torch.amax, torch.amin, torch.sum]), rng.random() < 0.5
    first = rng.choice([1, 2])  # with channels last or first
    axes = (first, first + 1)
    return lambda x: reduce(x, axes, keepdim), torch.randn(2, 3, 4, 5)


def pooled(layer, x):
    """A decomposed layer in 1-D has one more axis."""
    shape = layer.description["input"]["shape"]
    result = pool(x.numpy().reshape(x.shape if None in shape else shape), **layer.description["params"])
    return result if isinstance(result, tuple) else (result,)


def check_floats(model, functions, inputs):
    assert model.skipped == []
    for layer, function, x in zip(model.layers, functions, inputs, strict=True):
        theirs = function(x)
        for ours, real in zip(pooled(layer, x), theirs if isinstance(theirs, tuple) else [theirs], strict=True):
            assert np.squeeze(ours).shape == real.squeeze().shape, layer.description
            np.testing.assert_allclose(ours.ravel(), real.ravel(), 1e-5, 1e-5, err_msg=str(layer.description))


@pytest.mark.parametrize("seed", range(3))
def test_random_layers(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    functions, inputs = zip(*(random_layer(rng) for _ in range(40)), strict=True)
    for model in both_forms(functions, inputs):
        check_floats(model, functions, inputs)


def test_open_sizes():
    functions = [nn.MaxPool2d(3, 2, 1), nn.AdaptiveAvgPool2d(1), nn.LPPool2d(2, 2), nn.AdaptiveAvgPool2d((None, 2))]
    open_axes = [dict.fromkeys((0, 2, 3), Dim.DYNAMIC)] * len(functions)
    for model in both_forms(functions, [torch.rand(2, 3, 9, 8) for _ in functions], dynamic_shapes=[open_axes]):
        assert [layer.description["input"]["shape"] for layer in model.layers] == [[None, 3, None, None]] * 4
        check_floats(model, functions, [torch.rand(3, 3, 12, 11)] * 4)


def random_quantized(rng):
    rank, dtype = rng.randint(1, 3), rng.choice([torch.int8, torch.uint8])
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    layer = random_window(rng, rank, ("Max", "Avg", "Avg", "AdaptiveAvg"))
    layer.return_indices = False
    before, other = ((rng.choice([0.5, rng.uniform(0.02, 0.1)]), rng.randint(low, high)) for _ in range(2))
    after, top = rng.choice([before, before, other]), rng.choice([high, high, high - 60])
    clamp = rng.choice([nn.Identity(), nn.Identity(), nn.ReLU(inplace=True), nn.Hardtanh(-0.7, 2, inplace=True)])

    def function(x):
        floats = clamp(layer(QUANTIZED.dequantize_per_tensor(x, *before, low, high, dtype)))
        return QUANTIZED.quantize_per_tensor(floats, *after, low, top, dtype)

    x = torch.randint(low, high + 1, (2, 9, *[7] * rank), dtype=dtype)
    return function, x.contiguous(memory_format=torch.channels_last) if rank == 2 and rng.random() < 0.5 else x


def test_quantized_layers_are_exact_wherever_an_audit_says_so():
    rng = random.Random(0)
    torch.manual_seed(0)
    functions, inputs = zip(*(random_quantized(rng) for _ in range(40)), strict=True)
    for model in both_forms(functions, inputs):
        verdicts = [layer["targets"]["onnx"]["exact"] for layer in audit(model.content, to="onnx")["layers"]]
        assert model.skipped == [] and 10 < sum(verdicts) < 40
        for layer, function, x, is_exact in zip(model.layers, functions, inputs, verdicts, strict=True):
            difference = pooled(layer, x)[0].ravel().astype(int) - function(x).numpy().ravel()
            assert np.abs(difference).max() <= (0 if is_exact else 1), layer.description


def test_pooling_that_is_no_layer_is_skipped_and_a_normalization_is_not_listed():
    reasons = {
        "at random": nn.FractionalMaxPool2d(2, 3),
        "cannot follow": lambda x: F.max_unpool2d(x, F.max_pool2d(x, 1, return_indices=True)[1].flip(2), 1),
        "unfolded": lambda x: F.unfold(x, 2, stride=2).view(2, 3, 4, 16).sum(2),
        "were unfolded": lambda x: x.unfold(2, 2, 2).amax(-1),
        "joins 2 parts": lambda x: torch.max(x[..., ::2], x[..., 1::2]),
        "not the spatial axes": lambda x: x.mean(1),
    }
    others = [lambda x: F.layer_norm(x, (8,)), lambda x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)]
    functions = [*reasons.values(), *others, lambda x: F.interpolate(x, (4, 3), mode="area")]
    for model in both_forms(functions, [torch.rand(2, 3, 8, 8) for _ in functions]):
        assert [words in entry["reason"] for words, entry in zip(reasons, model.skipped, strict=True)] == [True] * 6
        most, area = (layer.description["params"] for layer in model.layers)
        assert most["return_indices"] and area["output_size"] == [4, 3]


class Blocks(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.stage = nn.Conv2d(3, 3, 1), nn.Sequential(nn.ReLU6(inplace=True), nn.MaxPool2d(2))

    def forward(self, x):
        with torch.no_grad():
            frozen = self.stage(self.conv(x))
        with torch.autocast("cpu", torch.bfloat16):
            narrow = F.avg_pool2d(self.conv(frozen), 2)
        branches = lambda x: F.max_pool2d(x, 3, 1, 1), lambda x: F.avg_pool2d(x, 3, 1, 1)
        return narrow, torch.cond(x.sum() > 0, *branches, (x,))


def test_subgraphs():
    program = export(Blocks(), (torch.rand(2, 3, 8, 6),))
    layers = audit(program, to="onnx")["layers"]
    found = [(one["params"]["op"], one["input"]["dtype"], len(one["notes"])) for one in layers]
    assert found == [("max", "float32", 0), ("avg", "bfloat16", 0), ("max", "float32", 1), ("avg", "float32", 1)]
    assert layers[0]["name"] == "stage.1/max_pool2d"
    assert diff(program, program.run_decompositions())["exact"]


def test_a_pad_and_a_stored_factor_stand_for_attributes():
    def spelled_out(x):
        return F.avg_pool2d(F.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1)).movedim(3, 1), 3) * torch.tensor(4.5)

    functions = spelled_out, *(nn.AvgPool2d(3, padding=1, divisor_override=divisor) for divisor in (2, 3))
    port, right, wrong = (export(Each([function]), ([torch.rand(1, 2, 7, 7)],)) for function in functions)
    assert diff(right, port)["exact"] and diff(right, saved(port))["exact"] and not diff(wrong, port)["exact"]


def test_a_program_in_python_is_read_without_its_weights_and_stays_whole():
    class Net(nn.Linear):
        def forward(self, x):
            return super().forward(x).max(2)  # torch.export.save refuses this named tuple

    x = torch.rand(1, 3, 2000)
    program = export(Net(2000, 2000), (x,))
    read(program)  # torch imports its serializer
    tracemalloc.start()
    model = read(program)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20 and model.layers[0].description["params"]["return_indices"]
    assert program.module()(x).values.shape == (1, 3) and program.example_inputs[0][0] is x


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_what_is_not_exported_is_refused_with_the_line_that_exports_it(tmp_path):
    module = nn.Sequential(nn.Conv2d(1, 1, 1), nn.MaxPool2d(2))
    scripted = torch.jit.script(module)
    torch.save(module, tmp_path / "whole.pt")
    torch.save(module.state_dict(), tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    scripted.save(tmp_path / "scripted.pt")
    for given in (module, scripted, torch.fx.symbolic_trace(module), *tmp_path.iterdir()):
        with pytest.raises(PoolError, match=r"torch\.export\.export\(module, \(x,\)\)") as caught:
            audit(given)
        assert caught.value.parameter == "model"
