"""How `diff` says what differs."""

from ..._layer.geometry import windowing
from ..._types import Array
from ..._verifying.answers import Cause
from ..answers import NOT_SEEN, LayerPair, UnjudgedLayer
from .layers import PlacedLayer


def _by(sizes: tuple[int, ...]) -> str:
    return "x".join(map(str, sizes))


def _window(layer: PlacedLayer) -> str:
    windows = windowing(layer.params, layer.params.runtime.dialect, len(layer.letters))
    if windows.output_size:
        parts = [
            f"adaptive windows to {_by(windows.output_size)}" if max(windows.output_size) > 1 else "one global window"
        ]
    else:
        parts = [f"a window of {_by(windows.ksize)}", f"strides of {_by(windows.strides)}"]
        parts += [f"dilations of {_by(windows.dilations)}"] if max(windows.dilations) > 1 else []
        parts += [f"{windows.padding} padding"] if windows.padding.startswith("SAME") else []
        parts += [f"pads of {list(map(list, windows.pads))}"] if any(map(any, windows.pads)) else []
        parts += ["ceil_mode"] if windows.ceil_mode else []
    parts += [f"a pad of {list(map(list, layer.pads))} before it"] if layer.pad else []
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def described_windows(source: PlacedLayer, port: PlacedLayer) -> str:
    return f"The source has {_window(source)}; the port has {_window(port)}."


def described_fill(source: PlacedLayer, port: PlacedLayer) -> str:
    def fill(layer: PlacedLayer) -> str:
        if not layer.pad:
            return "has no padding node"
        return f"pads by `{layer.pad.value}`" if isinstance(layer.pad.value, str) else f"pads with {layer.pad.value:g}"

    if fill(source) == fill(port):
        return f"Each {fill(source)}, but not in the same windows. {described_windows(source, port)}"
    return f"The source {fill(source)}, and the port {fill(port)}, which can show in the result."


def described_divisors(source: Array, port: Array, is_overhang: bool) -> Cause:
    """Return the cause for two lists of divisors, each with one for every kind of window."""
    source, port = source.ravel(), port.ravel()
    at = int((source != port).argmax())
    example = f"the source divides by {source[at]:g}, and the port by {port[at]:g}"
    if (source != port).all():
        return {
            "cause": "factor",
            "detail": f"Every divisor differs: {example}. A converter may drop divisor_override.",
        }
    if is_overhang:
        side = "port" if port[at] > source[at] else "source"
        detail = f"The {side} counts the cells that ceil_mode adds: at an edge, {example}."
        return {"cause": "overhang", "detail": detail}
    return {"cause": "divisor", "detail": f"They count padding differently: at an edge, {example}."}


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def summary(pairs: list[LayerPair], unjudged: list[UnjudgedLayer]) -> str:
    """Return the verdict with which `diff` ends."""
    faulty = [pair for pair in pairs if not pair["exact"]]
    proven = [pair for pair in faulty if any(one["cause"] != "unproven" for one in pair["causes"])]
    if proven:
        first, others = proven[0], len(faulty) + len(unjudged) - 1
        ours, theirs = (repr(first[side]["name"]) for side in ("source", "port"))
        causes = [one["cause"] for one in first["causes"]]
        rest = f"; {_counted(others, 'other layer')} could not be cleared either" if others else ""
        if "input size" in causes:
            return f"The models differ before the port's {theirs}, as its input has another size than {ours} has{rest}."
        return f"The first layer at fault is the port's {theirs} ({', '.join(causes)}), whose source is {ours}{rest}."
    if faulty or unjudged:
        name = repr(faulty[0]["port"]["name"] if faulty else unjudged[0]["name"])
        count = _counted(len(faulty) + len(unjudged), "layer")
        return (
            f"No fault showed, but pooling is not ruled out: {count} could not be judged, of which {name} is the first."
        )
    if not pairs:
        return f"No pooling layer was found in either model, so nothing was compared. {NOT_SEEN}"
    count = f"{_counted(len(pairs), 'pair')} of layers"
    if unlike := sum(not pair["same_quantization"] for pair in pairs):
        apart = f"rounding was not compared in {unlike}, whose types or scales differ"
        return f"Pooling is not the cause: windows and divisors agree in {count}; {apart}. {NOT_SEEN}"
    return f"Pooling is not the cause: the answers are equal in {count}. {NOT_SEEN}"
