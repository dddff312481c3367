"""Every rounding formula's narration and written-out form give the integers that the kernels do."""

from dataclasses import replace

import numpy as np
import pytest

from poolhouse._arrays.execute import execute
from poolhouse._frameworks.actions import Binary, Cast, Unary
from poolhouse._frameworks.dialect import Roundings
from poolhouse._frameworks.rounding import Exact, Rounding
from poolhouse._layer.layer import checked, resolve

FUNCTIONS = {
    "add": np.add,
    "multiply": np.multiply,
    "divide": np.divide,
    "round": np.rint,
    "floor": np.floor,
    "truncate": np.trunc,
}
SUMS = np.arange(-200, 200)
WINDOWS = [[1, 1], [2, 2], [2, 3], [3, 3], [7, 2]]


def descendants(base):
    return [one for child in base.__subclasses__() for one in (child, *descendants(child))]


def from_the_kernels(rounding, sides):
    """Each channel is one window, which holds its sum in its first cell."""
    x = np.zeros((*sides, len(SUMS)), np.int32)
    x[0, 0] = SUMS
    layer = resolve(checked({"op": "avg", "ksize": sides, "data_format": "HWC"}), x.shape, "int32")
    layer = replace(layer, arithmetic=replace(layer.arithmetic, roundings=Roundings(rounding)))
    return execute(layer, x, threads=1)["output"].ravel().tolist()


def applied(actions, y):
    for action in actions:
        match action:
            case Cast(dtype):
                y = y.astype(dtype)
            case Binary(function, operand):
                y = FUNCTIONS[function](y, y.dtype.type(operand))
            case Unary(function):
                y = FUNCTIONS[function](y)
    return y


@pytest.mark.parametrize("formula", descendants(Rounding))
def test_a_formula_agrees_with_the_kernels(formula):
    for sides in WINDOWS if formula is not Exact else WINDOWS[:1]:
        rounding = formula(above=0.75, below=3.0)
        wanted = from_the_kernels(rounding, sides)
        if formula is not Exact:
            assert [rounding.narrate(t, sides)[-1][2] for t in SUMS.tolist()] == wanted
        for dtype in ("float32", "float64"):
            assert applied(rounding.written_out(sides, dtype), SUMS.astype(dtype)).tolist() == wanted
