"""PyTorch's tensors as they come, in the library and through the client."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import poolhouse
from poolhouse_client import Client
from tests.cases import assert_same

LAYER = {"op": "avg", "dialect": "pytorch", "ksize": 2}


@pytest.fixture(params=["library", "client"])
def engine(request):
    if request.param == "library":
        yield poolhouse
    else:
        with Client(request.getfixturevalue("server").url) as client:
            yield client


def quantized(shape, dtype=torch.quint8):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    return torch.quantize_per_tensor(values, 0.1, 7, dtype)


def test_gradients_and_bfloat16(engine):
    x = torch.randn(2, 3, 4, 4, requires_grad=True)
    for tensor in (x, x.bfloat16(), x.bfloat16().transpose(2, 3), x.half()):
        got = engine.pool(tensor, **LAYER | {"op": "max"})
        assert f"torch.{got.dtype.name}" == str(tensor.dtype)
        assert_same(got.astype(np.float32), F.max_pool2d(tensor, 2).detach().float().numpy())


def test_a_quantized_tensor_gets_pytorchs_answer_in_either_layout(engine):
    layouts = {2: torch.channels_last, 3: torch.channels_last_3d}
    for rank, dtype, last in itertools.product(layouts, (torch.quint8, torch.qint8), (False, True)):
        x = quantized((2, 19, *[6] * rank), dtype)
        x = x.contiguous(memory_format=layouts[rank]) if last else x
        assert_same(engine.pool(x, **LAYER), getattr(F, f"avg_pool{rank}d")(x, 2).int_repr().numpy())
        adaptive = getattr(F, f"adaptive_avg_pool{rank}d")(x, 3).int_repr().numpy()
        assert_same(engine.pool(x, op="avg", dialect="pytorch", output_size=3), adaptive)


def test_explain_and_compare_read_the_tensor_too(engine):
    planes = torch.tensor([[1, 2], [3, 4]], dtype=torch.uint8).expand(1, 16, 2, 2).contiguous()
    x = torch._make_per_tensor_quantized_tensor(planes, 0.5, 1).contiguous(memory_format=torch.channels_last)
    assert engine.explain(x, index=0, **LAYER)["value"] == 3
    assert "pytorch" in engine.compare(x, expected=F.avg_pool2d(x, 2), **LAYER)["matches"]


def test_types(engine):
    assert engine.pool(quantized((1, 1, 2, 2)), **LAYER, output_dtype=torch.float32).dtype == np.float32
    assert engine.output_shape(torch.Size([1, 1, 2, 2]), torch.quint8, **LAYER)["dtype"] == "uint8"
    assert engine.translate([1, 1, 2, 2], torch.float32, to="onnx", **LAYER)["exact"]


def test_what_contradicts_a_tensor_is_refused(engine):
    x = quantized((1, 2, 2, 2))
    assert_same(engine.pool(x, **LAYER, input_scale=0.1, input_zero_point=7), engine.pool(x, **LAYER))
    per_channel = torch.quantize_per_channel(x.dequantize(), torch.ones(2), torch.zeros(2), 1, torch.quint8)
    for tensor, more, parameter in [
        (x, {"input_scale": 0.2}, "input_scale"),
        (x, {"input_zero_point": 0}, "input_zero_point"),
        (x, {"input_range": [0, 1]}, "input_range"),
        (per_channel, {}, "input"),
        (quantized((1, 2, 2, 2), torch.quint4x2), {}, "input"),
        (torch.ones(1, 2, 2, 2, device="meta"), {}, "input"),
        (torch.ones(1, 2, 2, 2).to_sparse(), {}, "input"),
    ]:
        with pytest.raises(ValueError) as caught:
            engine.pool(tensor, **LAYER, **more)
        assert caught.value.parameter == parameter


@pytest.mark.parametrize("power", [0.5, 1.5, 2, 3])
def test_lp_of_infinities_and_negatives(power):
    x = torch.tensor([[[-np.inf, 1], [np.inf, 1], [-2, 1], [np.inf, -np.inf]]])
    got = poolhouse.pool(x, op="lp", p=power, dialect="pytorch", ksize=2, data_format="NCW")
    np.testing.assert_allclose(got, F.lp_pool1d(x, power, 2).numpy(), 1e-6)
