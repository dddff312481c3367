"""What each operator of PyTorch does to the values that pass through it.

An operator goes by its namespace and its name, as in `aten.relu`, which also stands for the in-place `aten.relu_`.
"""

from ...flow import Role


def aten(names: str) -> tuple[str, ...]:
    return tuple(f"aten.{name}" for name in names.split())


DROPOUTS = aten("dropout feature_dropout alpha_dropout feature_alpha_dropout")
CASTS = aten("to _to_copy type_as")
COPIES = (*aten("clone contiguous alias alias_copy detach detach_copy lift_fresh lift_fresh_copy"), *DROPOUTS, *CASTS)
"""These give their operand as it is, unless a cast changes its type or a dropout is training."""
PAD_MODES = {
    **dict.fromkeys(aten("pad constant_pad_nd"), "constant"),
    **dict.fromkeys(aten("reflection_pad1d reflection_pad2d reflection_pad3d"), "reflect"),
    **dict.fromkeys(aten("replication_pad1d replication_pad2d replication_pad3d"), "replicate"),
}
CONCATENATIONS = aten("cat concat concatenate stack")
RESTRIDES = aten("as_strided as_strided_scatter")
UNFOLDS = aten("unfold unfold_copy im2col")
_RESHAPES = aten(
    "view view_as _unsafe_view reshape reshape_as flatten unflatten squeeze unsqueeze expand expand_as broadcast_to"
    " permute transpose swapaxes swapdims t mT numpy_T movedim moveaxis"
)
_SPLITS = aten("split split_with_sizes chunk unbind tensor_split")
_SLICES = aten("slice select narrow")
VIEWS = {*COPIES, *_RESHAPES, *_SPLITS, *_SLICES, *aten("unfold as_strided diagonal")} - {
    *aten("clone _to_copy alias_copy detach_copy lift_fresh_copy")
}
"""The results of these may share their operand's memory, so that writing to one changes the other."""

_REARRANGES = aten(
    "view_copy permute_copy transpose_copy squeeze_copy unsqueeze_copy expand_copy repeat tile flip roll rot90"
    " pixel_shuffle pixel_unshuffle channel_shuffle upsample_nearest1d upsample_nearest2d upsample_nearest3d"
)
_WEIGHING = aten(
    "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution _convolution"
    " linear addmm mm bmm baddbmm matmul einsum"
)
_MEASURING = aten(
    "sym_size sym_numel sym_stride sym_storage_offset _assert_tensor_metadata"
    " empty_like zeros_like ones_like full_like new_empty new_zeros new_ones new_full"
)
_QUANTIZING = (
    *(f"quantized_decomposed.{{}}quantize_per_{one}" for one in ("tensor", "channel", "channel_group", "token")),
    "torchao.{}quantize_affine",
)
ROLES = {
    **dict.fromkeys((*COPIES, *_RESHAPES, *_REARRANGES, *PAD_MODES, *CONCATENATIONS), Role.MOVES),
    **dict.fromkeys((*_SPLITS, "aten.split_with_sizes_copy"), Role.SPLITS),
    **dict.fromkeys((*_SLICES, *aten("slice_copy select_copy index_select gather")), Role.PICKS),
    **dict.fromkeys((*UNFOLDS, *aten("index _unsafe_index as_strided")), Role.GATHERS),
    **dict.fromkeys(aten("where masked_fill"), Role.ALTERS),
    **dict.fromkeys(aten("max_pool1d max_pool2d max_pool3d"), Role.MAXIMIZES),
    **dict.fromkeys(aten("max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices"), Role.MAXIMIZES),
    **dict.fromkeys(aten("relu relu6 hardtanh clamp clip clamp_min clamp_max"), Role.CLAMPS),
    **{name.format(""): Role.QUANTIZES for name in _QUANTIZING},
    **{name.format("de"): Role.DEQUANTIZES for name in _QUANTIZING},
    **dict.fromkeys(aten("add maximum minimum fmax fmin"), Role.JOINS),
    "aten.sum": Role.SUMS,
    **dict.fromkeys(aten("mul multiply square abs"), Role.MULTIPLIES),
    **dict.fromkeys(aten("div divide true_divide"), Role.DIVIDES),
    **dict.fromkeys(aten("sub rsub neg pow sqrt rsqrt reciprocal"), Role.NORMALIZES),
    **dict.fromkeys(_WEIGHING, Role.WEIGHS),
    **dict.fromkeys(_MEASURING, Role.MEASURES),
}
