"""Keras's own layers, operations and activations, by name."""

import math
import re
from typing import NamedTuple

from ...flow import Role
from . import kinds
from .kinds import Activation, Kind


class Entry(NamedTuple):
    kind: type[Kind] = Kind
    role: Role = Role.OTHER
    nodes: int = 1
    """How many nodes of that role a converter puts in a row for it."""


POOLING = re.compile(r"(?P<scope>Global|Adaptive)?(?P<op>Max|Average)Pool(ing(?P<rank>[123])D)?")
_POOLINGS: dict[str | None, type[Kind]] = {
    None: kinds.SlidingPooling,
    "Global": kinds.GlobalPooling,
    "Adaptive": kinds.AdaptivePooling,
}
_RANK = re.compile("[123]D")


def _table(entries: dict[str, Entry]) -> dict[str, Entry]:
    return {name: entry for names, entry in entries.items() for name in names.split()}


_EITHER = {
    "Add": Entry(kinds.Broadcasts, Role.JOINS),
    "Maximum": Entry(kinds.Maximum, Role.JOINS),
    "Minimum": Entry(kinds.Minimum, Role.JOINS),
    "Multiply": Entry(kinds.Product, Role.MULTIPLIES),
    "Subtract": Entry(kinds.Broadcasts, Role.NORMALIZES),
    "Concatenate": Entry(kinds.Concatenate, Role.MOVES),
    "ReLU": Entry(kinds.ReLU, Role.CLAMPS),
    "Dot": Entry(role=Role.WEIGHS),
    "Softmax": Entry(kinds.KeepsShape),
}
_LAYERS = _table(
    _EITHER
    | {
        "InputLayer": Entry(kinds.Input),
        "Identity Activation ActivityRegularization GaussianNoise": Entry(kinds.Identity),
        "Dropout SpatialDropout AlphaDropout GaussianDropout": Entry(kinds.Identity),
        "Conv DepthwiseConv": Entry(kinds.Convolution, Role.WEIGHS),
        "SeparableConv": Entry(kinds.Convolution, Role.WEIGHS, 2),
        "ConvTranspose": Entry(kinds.TransposedConvolution, Role.WEIGHS),
        "Dense TernaryDense": Entry(kinds.Dense, Role.WEIGHS),
        "EinsumDense": Entry(role=Role.WEIGHS),
        "Attention": Entry(role=Role.WEIGHS, nodes=2),
        "MultiHeadAttention GroupQueryAttention GroupedQueryAttention": Entry(role=Role.WEIGHS, nodes=4),
        "Embedding ReversibleEmbedding": Entry(kinds.Embedding),
        "Masking": Entry(kinds.Masking),
        "LSTM GRU SimpleRNN": Entry(kinds.Recurrent),
        "Bidirectional": Entry(kinds.Bidirectional),
        "Average": Entry(kinds.Broadcasts, Role.JOINS),
        "Rescaling": Entry(kinds.Rescaling, Role.MULTIPLIES),
        "Flatten": Entry(kinds.Flatten, Role.MOVES),
        "Reshape": Entry(kinds.Reshape, Role.MOVES),
        "RepeatVector": Entry(kinds.RepeatVector, Role.MOVES),
        "Permute": Entry(kinds.Permute, Role.MOVES),
        "ZeroPadding": Entry(kinds.ZeroPadding, Role.MOVES),
        "UpSampling": Entry(kinds.UpSampling, Role.MOVES),
        "Cropping": Entry(kinds.Cropping, Role.PICKS),
        "Resizing CenterCrop RandomCrop": Entry(kinds.Resizing),
        "BatchNormalization LayerNormalization GroupNormalization UnitNormalization RMSNormalization Normalization"
        " LeakyReLU PReLU ELU AutoContrast Equalization Solarization AugMix CutMix MixUp RandAugment RandomBrightness"
        " RandomColorDegeneration RandomColorJitter RandomContrast RandomElasticTransform RandomErasing RandomFlip"
        " RandomGaussianBlur RandomGrayscale RandomHue RandomInvert RandomPerspective RandomPosterization"
        " RandomRotation RandomSaturation RandomSharpness RandomShear RandomTranslation RandomZoom": Entry(
            kinds.KeepsShape
        ),
    }
)
_OPERATIONS = _table(
    _EITHER
    | {
        "Copy StopGradient": Entry(kinds.Identity),
        "Cast": Entry(kinds.Cast, Role.ALTERS),
        "Where": Entry(role=Role.ALTERS),
        "Conv DepthwiseConv ConvTranspose Matmul Einsum Tensordot": Entry(role=Role.WEIGHS),
        "SeparableConv DotProductAttention": Entry(role=Role.WEIGHS, nodes=2),
        "Divide TrueDivide DivideNoNan": Entry(kinds.Quotient, Role.DIVIDES),
        "Square Abs Absolute": Entry(kinds.KeepsShape, Role.MULTIPLIES),
        "Negative Sqrt Rsqrt Reciprocal": Entry(kinds.KeepsShape, Role.NORMALIZES),
        "Power": Entry(kinds.Broadcasts, Role.NORMALIZES),
        "Clip": Entry(kinds.Clip, Role.CLAMPS),
        "Pad": Entry(kinds.Pad, Role.MOVES),
        "Transpose": Entry(kinds.Transpose, Role.MOVES),
        "Swapaxes": Entry(kinds.Swapaxes, Role.MOVES),
        "Moveaxis": Entry(kinds.Moveaxis, Role.MOVES),
        "Reshape Ravel Squeeze ExpandDims BroadcastTo Tile Repeat Stack Hstack Vstack Dstack Flip Roll Rearrange"
        " DepthToSpace SpaceToDepth": Entry(role=Role.MOVES),
        "Split ArraySplit Hsplit Vsplit Dsplit Unstack": Entry(role=Role.SPLITS),
        "GetItem Slice Take TakeAlongAxis": Entry(kinds.Index, Role.PICKS),
        "Sum": Entry(kinds.Reduction, Role.SUMS),
        "Mean Average Max Amax Min Amin Nanmean Nanmax Nanmin Nansum Median Nanmedian Quantile Percentile Norm"
        " Logsumexp": Entry(kinds.Reduction),
        "Exp Log": Entry(kinds.KeepsShape),
    }
)

ACTIVATIONS: dict[str, tuple[Kind, Role]] = {
    "linear": (kinds.Identity(), Role.OTHER),
    "relu": (Activation(range=(0.0, math.inf)), Role.CLAMPS),
    "relu6": (Activation(range=(0.0, 6.0)), Role.CLAMPS),
    "hardtanh": (Activation(range=(-1.0, 1.0)), Role.CLAMPS),
    "sigmoid": (Activation(range=(0.0, 1.0)), Role.OTHER),
    "tanh": (Activation(range=(-1.0, 1.0)), Role.OTHER),
    "glu": (Kind(), Role.OTHER),
    **dict.fromkeys(
        (
            *("celu", "elu", "exponential", "gelu", "hardshrink", "hardsigmoid", "hardsilu", "hardswish", "leakyrelu"),
            *("logsigmoid", "logsoftmax", "mish", "selu", "silu", "softshrink", "softmax", "softplus", "softsign"),
            *("sparseplus", "sparsesigmoid", "sparsemax", "squareplus", "swish", "tanhshrink", "threshold"),
        ),
        (Activation(), Role.OTHER),
    ),
}
"""Each goes by its name in lower case and without underscores, which is also that of its operation."""


def entry_of(class_name: str, is_operation: bool) -> Entry | None:
    if parts := POOLING.fullmatch(class_name):
        return Entry(_POOLINGS[parts["scope"]], Role.MAXIMIZES if parts["op"] == "Max" else Role.OTHER)
    return _OPERATIONS.get(class_name) if is_operation else _LAYERS.get(_RANK.sub("", class_name))
