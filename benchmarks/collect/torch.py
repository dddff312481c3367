"""Well-known architectures of torchvision and timm, traced on the meta device at their default sizes."""

import timm
import torch
import torchvision

from ..layers import Layer, pair

TORCHVISION = """
    alexnet convnext_tiny densenet121 efficientnet_b0 googlenet inception_v3 maxvit_t mnasnet1_0 mobilenet_v2
    mobilenet_v3_large mobilenet_v3_small resnet18 resnet50 shufflenet_v2_x1_0 squeezenet1_0 squeezenet1_1 vgg16
"""
TIMM = """
    coatnet_0_rw_224 cspresnet50 dla34 dpn68 ese_vovnet39b ghostnet_100 hrnet_w18 inception_resnet_v2 inception_v4
    legacy_senet154 legacy_xception mobilenetv4_conv_small nfnet_l0 pnasnet5large poolformer_s12 regnety_016 repvgg_a2
    res2net50_26w_4s resnest50d resnet50d selecsls42b seresnet50
"""


class Recorder(torch.overrides.TorchFunctionMode):
    """Has a method, with the same parameters, for each of PyTorch's functions that can pool."""

    def __init__(self, name):
        super().__init__()
        self.name, self.found = name, []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func.__name__ in ("max_pool2d", "avg_pool2d", "adaptive_avg_pool2d", "mean") and args[0].ndim == 4:
            getattr(self, func.__name__)(*args, **kwargs or {})
        return func(*args, **kwargs or {})

    def _add(self, op, x, ksize, stride, padding=0, **flags):
        rows, columns = pair(padding)
        window = ksize, stride or ksize, (rows, rows, columns, columns)
        self.found.append(Layer(self.name, op, "float32", "NCHW", tuple(x.shape), *window, **flags))

    def max_pool2d(self, x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, return_indices=False):
        assert pair(dilation) == (1, 1)
        self._add("max", x, kernel_size, stride, padding, ceil_mode=ceil_mode)

    def avg_pool2d(self, x, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, divisor=None):
        assert divisor is None
        self._add("avg", x, kernel_size, stride, padding, ceil_mode=ceil_mode, count_include_pad=count_include_pad)

    def adaptive_avg_pool2d(self, x, output_size):
        ksize, rest = zip(*map(divmod, x.shape[2:], pair(output_size)), strict=True)
        assert rest == (0, 0)
        self._add("avg", x, ksize, ksize)

    def mean(self, x, dim=(), keepdim=False):
        if {axis % 4 for axis in pair(dim)} == {2, 3}:
            self._add("avg", x, x.shape[2:], 1)


def _traced(name, model, size):
    with Recorder(name) as recorder:
        model.to("meta").eval()(torch.empty(1, *size, device="meta"))
    return recorder.found


def _built(create, name):
    """Without weights, unless the constructor reads a tensor's values."""
    try:
        with torch.device("meta"):
            return create(name)
    except (NotImplementedError, RuntimeError):
        return create(name)


def layers():
    for name in TORCHVISION.split():
        side = torchvision.models.get_model_weights(name).DEFAULT.transforms().crop_size[0]
        yield from _traced(name, _built(torchvision.models.get_model, name), (3, side, side))
    for name in TIMM.split():
        model = _built(timm.create_model, name)
        yield from _traced(name.removeprefix("legacy_"), model, model.pretrained_cfg["input_size"])
