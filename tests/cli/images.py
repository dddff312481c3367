"""An image file, as poolhouse reads it."""

from pathlib import Path

from poolhouse._imaging.opening import open_image
from poolhouse._imaging.request import Reading


def opened(name, **reading):
    return open_image(Path(name), Reading(**reading))


def spacing(name):
    return {axis.letter: (axis.scale, axis.unit) for axis in opened(name).meaning.axes if axis.scale}
