"""Nanoseconds for each count of cost.pxi, from `python -m benchmarks.calibrate`."""

from ..compiled import InstructionSet

NANOSECONDS = {
    "avx2": {
        "tile": 160.0, "call": 2.1, "point": 0.028, "looped_point": 0.01, "narrow_point": 0.16, "unrolled_tap": 0.19,
        "unrolled_store": 0.17, "looped_tap": 0.27, "looped_store": 0.71, "tap_loop": 0.022, "lone_tap": 0.11,
        "shifted_tap": 0.01, "far_tap": 0.07, "halving_store": 0.23, "transposing_point": 1.3,
        "transposing_vector": 0.95, "wide_tap": 0.23, "horizontal_point": 5.3, "horizontal_row": 0.62,
        "sweep_step": 0.22, "lone_sweep_step": 0.42, "division": 0.15, "compact_step": 0.38, "transposed": 0.55,
        "transposed_bytes": 0.049, "finish_point": 0.01, "finish_float": 0.65, "finish_integer": 0.22,
        "finish_table": 0.77, "far_buffer": 0.074, "costly_tap": 0.21, "scalar": 0.43, "halving_row": 1.2,
        "tall_tap": 0.29, "tall_store": 0.01, "joined_tap": 0.57, "joined_store": 0.28,
    },
    "avx512": {
        "tile": 160.0, "call": 0.01, "point": 0.011, "looped_point": 1.3, "narrow_point": 0.01, "unrolled_tap": 0.33,
        "unrolled_store": 0.12, "looped_tap": 0.41, "looped_store": 0.56, "tap_loop": 0.035, "lone_tap": 0.1,
        "shifted_tap": 0.01, "far_tap": 0.19, "halving_store": 0.48, "transposing_point": 1.4,
        "transposing_vector": 1.2, "wide_tap": 0.42, "horizontal_point": 5.5, "horizontal_row": 0.83,
        "sweep_step": 0.32, "lone_sweep_step": 0.55, "division": 0.22, "compact_step": 0.45, "transposed": 0.93,
        "transposed_bytes": 0.01, "finish_point": 0.01, "finish_float": 0.68, "finish_integer": 0.01,
        "finish_table": 0.71, "far_buffer": 0.075, "costly_tap": 0.093, "scalar": 0.36, "halving_row": 1.3,
        "tall_tap": 0.49, "tall_store": 0.01, "joined_tap": 0.48, "joined_store": 0.13,
    },
}  # fmt: skip


def table_of(isa: InstructionSet) -> str:
    """The narrower sets compete with no other, so the proportions of AVX2 serve them too."""
    return "avx512" if isa.name == "avx512" else "avx2"
