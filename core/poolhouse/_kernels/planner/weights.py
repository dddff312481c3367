"""Nanoseconds for each count of cost.pxi, from `python -m benchmarks.calibrate`."""

from ..compiled import InstructionSet

NANOSECONDS = {
    "avx2": {
        "tile": 140.0, "call": 2.5, "point": 0.023, "looped_point": 0.01, "narrow_point": 0.14, "unrolled_tap": 0.17,
        "unrolled_store": 0.27, "looped_tap": 0.26, "looped_store": 0.72, "tap_loop": 0.029, "lone_tap": 0.13,
        "shifted_tap": 0.01, "far_tap": 0.076, "halving_store": 0.45, "transposing_point": 1.2,
        "transposing_vector": 0.59, "wide_tap": 0.27, "horizontal_point": 5.4, "horizontal_row": 0.65,
        "sweep_step": 0.21, "lone_sweep_step": 0.44, "division": 0.16, "compact_step": 0.37, "transposed": 0.52,
        "transposed_bytes": 0.04, "finish_point": 0.01, "finish_float": 0.59, "finish_integer": 0.22,
        "finish_table": 0.71, "far_buffer": 0.075, "costly_tap": 0.18, "scalar": 0.41, "halving_row": 0.85,
        "tall_tap": 0.3, "tall_store": 0.01, "joined_tap": 0.55, "joined_store": 0.3,
    },
    "avx512": {
        "tile": 140.0, "call": 0.01, "point": 0.01, "looped_point": 1.4, "narrow_point": 0.011, "unrolled_tap": 0.34,
        "unrolled_store": 0.17, "looped_tap": 0.41, "looped_store": 0.53, "tap_loop": 0.073, "lone_tap": 0.12,
        "shifted_tap": 0.01, "far_tap": 0.17, "halving_store": 0.34, "transposing_point": 1.5,
        "transposing_vector": 0.74, "wide_tap": 0.51, "horizontal_point": 5.3, "horizontal_row": 0.77,
        "sweep_step": 0.33, "lone_sweep_step": 0.57, "division": 0.31, "compact_step": 0.33, "transposed": 0.89,
        "transposed_bytes": 0.01, "finish_point": 0.01, "finish_float": 0.67, "finish_integer": 0.01,
        "finish_table": 0.73, "far_buffer": 0.064, "costly_tap": 0.033, "scalar": 0.36, "halving_row": 0.98,
        "tall_tap": 0.51, "tall_store": 0.01, "joined_tap": 0.53, "joined_store": 0.18,
    },
}  # fmt: skip


def table_of(isa: InstructionSet) -> str:
    """The narrower sets compete with no other, so the proportions of AVX2 serve them too."""
    return "avx512" if isa.name == "avx512" else "avx2"
