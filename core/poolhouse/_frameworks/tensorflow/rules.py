"""How TensorFlow computes."""

from ..dialect import Dialect, TieRule


def _ties(rank: int, output_size: tuple[int, ...]) -> TieRule:
    """Keras's global max is a `reduce_max`. Its adaptive max pools one axis after another, from the first."""
    if set(output_size) == {1}:
        return "equal"
    if rank == 3:
        return "near"
    return "first_by_columns" if output_size and rank == 2 else "first"


_DIALECT = Dialect(
    "tensorflow",
    channel_windows=True,
    quantizer="half_up",
    keeps_quantization=False,
    adds_in_own_type=True,
    may_flush=True,
    ties=_ties,
)

DIALECTS = (_DIALECT,)
