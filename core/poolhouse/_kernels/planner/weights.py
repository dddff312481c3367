"""The nanoseconds that each count of cost.pxi costs, as `python -m benchmarks.calibrate` fits them."""

from ..compiled import InstructionSet

NANOSECONDS = {
    "avx2": {
        "tile": 210.0, "call": 2.6, "point": 0.039, "looped_point": 0.01, "narrow_point": 0.21, "unrolled_tap": 0.19,
        "unrolled_store": 0.22, "looped_tap": 0.25, "looped_store": 0.97, "tap_loop": 0.017, "lone_tap": 0.091,
        "shifted_tap": 0.01, "cold_tap": 0.07, "far_tap": 0.06, "halving_store": 0.34, "transposing_point": 0.01,
        "transposing_vector": 1.4, "wide_tap": 0.27, "horizontal_point": 6.4, "horizontal_row": 0.9, "sweep_step": 0.23,
        "lone_sweep_step": 0.43, "division": 0.057, "compact_step": 0.49, "transposed": 0.62, "transposed_bytes": 0.091,
        "finish_point": 0.01, "finish_float": 0.54, "finish_integer": 0.24, "finish_table": 0.98, "far_buffer": 0.11,
        "costly_tap": 0.2, "scalar": 0.54, "halving_row": 0.72, "tall_tap": 0.25, "tall_store": 0.01,
        "joined_tap": 0.58, "joined_store": 0.25, "square_row": 0.7, "square_store": 0.75,
    },
    "avx512": {
        "tile": 220.0, "call": 0.01, "point": 0.013, "looped_point": 3.1, "narrow_point": 0.01, "unrolled_tap": 0.32,
        "unrolled_store": 0.14, "looped_tap": 0.36, "looped_store": 1.0, "tap_loop": 0.027, "lone_tap": 0.059,
        "shifted_tap": 0.01, "cold_tap": 0.2, "far_tap": 0.18, "halving_store": 0.45, "transposing_point": 0.01,
        "transposing_vector": 1.6, "wide_tap": 0.48, "horizontal_point": 6.1, "horizontal_row": 0.99,
        "sweep_step": 0.33, "lone_sweep_step": 0.63, "division": 0.12, "compact_step": 0.59, "transposed": 1.1,
        "transposed_bytes": 0.013, "finish_point": 0.01, "finish_float": 0.67, "finish_integer": 0.01,
        "finish_table": 0.86, "far_buffer": 0.072, "costly_tap": 0.077, "scalar": 0.47, "halving_row": 0.41,
        "tall_tap": 0.45, "tall_store": 0.01, "joined_tap": 0.46, "joined_store": 0.098,
        "square_row": 0.7, "square_store": 0.75,
    },
}  # fmt: skip


def table_of(isa: InstructionSet) -> str:
    """Return the name of this set's weights. The narrower sets compete with no other, so those of AVX2 serve them."""
    return "avx512" if isa.name == "avx512" else "avx2"
