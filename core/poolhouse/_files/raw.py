"""Bare bytes as arrays. Each is a view, and never a copy."""

import math
from typing import Any

import numpy as np

from .._errors import PoolError, refusal, shown
from .._types import DTYPES, Array, plain


def checked_sizes(given: Any, parameter: str, label: str) -> tuple[int, ...]:
    shape = plain(given)
    is_sizes = isinstance(shape, list) and len(shape) <= 10 and all(type(size) is int and size >= 0 for size in shape)
    if not is_sizes or math.prod(size or 1 for size in shape) > 2**40:
        allowed = "a list of sizes, of at most 2**40 elements in all"
        raise PoolError(parameter, f"{label} must be {allowed}; got {shown(given)}.")
    return tuple(shape)


def view(data: Any, shape: tuple[int, ...], dtype: np.dtype[Any], parameter: str, order: Any = "C") -> Array:
    wanted = math.prod(shape) * dtype.itemsize
    if len(data) != wanted:
        detail = f"{parameter} must have {wanted} bytes to fill {dtype.name} of shape {list(shape)}; got {len(data)}."
        raise PoolError(parameter, detail)
    return np.frombuffer(data, dtype).reshape(shape, order=order)


def view_flat(data: bytes, dtype: str, parameter: str) -> Array:
    if len(data) % DTYPES[dtype].itemsize:
        raise PoolError(parameter, f"{len(data)} bytes are not a whole number of {dtype} values.")
    return np.frombuffer(data, DTYPES[dtype])


def view_pixels(data: memoryview, sizes: tuple[int, ...], kind: np.dtype[Any], pixel_stride: Any) -> Array:
    """Return a view with its channels last, and with `pixel_stride` elements from one pixel to the next."""
    pixel_stride, pixels = plain(pixel_stride), math.prod(sizes[:-1])
    if type(pixel_stride) is not int or not sizes or not max(sizes[-1], 1) <= pixel_stride <= 2**20:
        raise refusal("input_pixel_stride", "an integer from the number of channels to 2**20", pixel_stride)
    most = pixels * pixel_stride * kind.itemsize
    least = max(most - (pixel_stride - sizes[-1]) * kind.itemsize, 0)  # the last pixel needs no gap
    if len(data) not in (least, most):
        raise PoolError("input", f"input must have {least} or {most} bytes at this pixel stride; got {len(data)}.")
    if not math.prod(sizes):
        return np.empty(sizes, kind)
    strides = [math.prod(sizes[axis + 1 : -1]) * pixel_stride * kind.itemsize for axis in range(len(sizes) - 1)]
    return np.ndarray(sizes, kind, data, strides=[*strides, kind.itemsize])
