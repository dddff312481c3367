"""Hand-written ONNX ports of a 2x2 max and its unpool, on an input of 2x3x7x9 unless a test says otherwise."""

import onnx

WINDOW = "kernel_shape=[2,2], strides=[2,2]"
POOL = f"a, i = MaxPool<{WINDOW}>(x) v = Neg(a) s = Shape(x)"
UNPOOL = f"MaxUnpool<{WINDOW}>"
PER_PLANE = "u, all = MaxPool<kernel_shape=[1,1]>(x) first = Slice(all, zeros, ones, space) j = Sub(i, first)"
"""PyTorch's exporters number the indices so."""
ZEROS = "z = ConstantOfShape(s)"
FLAT = f"""{ZEROS} zs = Reshape(z, flat) vs = Reshape(v, flat) ks = Reshape(k, column)
    ys = ScatterND(zs, ks, vs) y = Reshape(ys, s)"""
BY_ROWS = f"""{ZEROS} zs = Reshape(z, rows) vs = Reshape(v, rows) ks = Reshape(k, rows)
    ys = ScatterElements<axis=2>(zs, ks, vs) y = Reshape(ys, s)"""
_CONSTANTS = """int64[2] zeros = {0,0}, int64[2] ones = {1,1}, int64[2] space = {2,3}, int64[1] flat = {-1},
    int64[2] column = {-1,1}, int64[3] rows = {0,0,-1}, int64 plane = {63}, int64 one = {1},
    int64[2,3,1,1] starts = {0,63,126,189,252,315}, int64[1,3,1,1] channel_starts = {0,63,126},
    int64[2,3,1,1] uneven = {0,63,126,189,315,252}, int64[4] turned = {2,3,9,7}, int64[4] whole = {2,3,7,9}"""

RIGHT = f"{POOL} y = {UNPOOL}(v, i, s)"
ALSO_RIGHT = {
    "a constant shape": f"{POOL} y = {UNPOOL}(v, i, whole)",
    "strides that the shape overrules": f"{POOL} y = MaxUnpool<kernel_shape=[2,2]>(v, i, s)",
    "renumbered twice": f"{POOL} {PER_PLANE} k = Add(starts, j) y = {UNPOOL}(v, k, s)",
    "one scatter": f"{POOL} k = Identity(i) {FLAT}",
    "as exported": f"{POOL} {PER_PLANE} k = Add(j, starts) {FLAT}",
    "a scatter by planes": f"{POOL} k = Mod(i, plane) {BY_ROWS}",
}
WRONG = {
    "indices per plane": (f"{POOL} {PER_PLANE} y = {UNPOOL}(v, j, s)", "indices", "first plane"),
    "a remainder": (f"{POOL} k = Mod(i, plane) y = {UNPOOL}(v, k, s)", "indices", "first plane"),
    "no batch": (f"{POOL} {PER_PLANE} k = Add(j, channel_starts) {FLAT}", "indices", "other planes"),
    "off by one": (f"{POOL} k = Add(i, one) y = {UNPOOL}(v, k, s)", "indices", "other cells"),
    "rows of the whole": (f"{POOL} k = Identity(i) {BY_ROWS}", "indices", "other planes"),
    "column-major": (RIGHT.replace("MaxPool<", "MaxPool<storage_order=1, "), "indices", "storage_order=1"),
    "no output_shape": (f"{POOL} y = {UNPOOL}(v, i)", "output size", "6x8"),
    "other strides": (f"{POOL} y = MaxUnpool<kernel_shape=[2,2], strides=[3,3]>(v, i)", "output size", "8x11"),
    "sides swapped": (f"{POOL} y = {UNPOOL}(v, i, turned)", "output size", "9x7"),
    "too wide a window": (f"{POOL} y = MaxUnpool<kernel_shape=[4,4], strides=[2,2]>(v, i, s)", "window", "refuses"),
}
"""Each has its body, its cause, and words of its detail."""


def model(body, x="float[2,3,7,9] x", outputs="float y", opset=19):
    text = f'<ir_version: 10, opset_import: ["" : {opset}]> g ({x}) => ({outputs}) <{_CONSTANTS}> {{ {body} }}'
    proto = onnx.parser.parse_model(text)
    for output in proto.graph.output:
        output.type.tensor_type.ClearField("shape")
    return proto.SerializeToString()


def around(before="e = Identity(x)", after="v = Identity(a)"):
    """Return a body with nodes that make `e` of the input, and `v` of the max of `e`."""
    return f"{_NUMBERS} {before} a, i = MaxPool<{WINDOW}>(e) {after} s = Shape(e) y = {UNPOOL}(v, i, s)"


SQUARE = "float[2,3,8,8] x"
_NUMBERS = """low = Constant<value=float{0}>() half = Constant<value=float{0.5}>() zero = Constant<value=int8{0}>()
    rim = Constant<value=int64[8]{0,0,1,1,0,0,1,1}>() least = Constant<value=float{-9}>()
    last = Constant<value=int64[2]{-1,-1}>() first = Constant<value=int64[2]{-99,-99}>()"""
_TURN, _FLIP = "Transpose<perm=[0,1,3,2]>", "Slice({}, last, first, space, last)"
_STEPS = "q = QuantizeLinear({1}, half, zero) {0} = DequantizeLinear(q, half, zero)"
_HALVES = "h = Cast<to=10>({1}) {0} = Cast<to=1>(h)"


def _moved(nodes):
    return around(before=nodes.format("e", "x")), around(after=nodes.format("v", "a"))


OTHER_INDICES = {
    "a Relu": (*_moved("{} = Relu({})"), "activation"),
    "a Clip": (*_moved("{} = Clip({}, , half)"), "activation"),
    "a Max with a constant": (*_moved("{} = Max({}, low)"), "unproven"),
    "a Floor": (*_moved("{} = Floor({})"), "unproven"),
    "a cast": (*_moved(_HALVES), "unproven"),
    "a quantization": (around(_STEPS.format("e", "x")), around(), "unproven"),
    "a quantization that a session copies": (around(), around(after=_STEPS.format("v", "a")), "unproven"),
    "a Relu of one branch": (
        around("r = Relu(x) e = Concat<axis=1>(r, x)"),
        around("e = Concat<axis=1>(x, x)", "v = Relu(a)"),
        "activation",
    ),
    "transposes": (around(), around(f"e = {_TURN}(x)").replace("y =", "u =") + f" y = {_TURN}(u)", "unproven"),
    "flips": (
        around(),
        around(f"e = {_FLIP.format('x')}").replace("y =", "u =") + f" y = {_FLIP.format('u')}",
        "unproven",
    ),
    "a pad that ties": (
        around("r = Relu(x) e = Pad(r, rim, least)", "v = Exp(a)"),
        around("r = Relu(x) e = Pad(r, rim)", "v = Exp(a)"),
        "padding value",
    ),
}
"""Each has a source and a port on a SQUARE input, whose maxes break ties otherwise, and the cause."""
OTHER_VALUES = {
    "transposed": around(after=f"v = {_TURN}(a)"),
    "transposed among others": around(after=f"t = {_TURN}(a) n = Neg(t) v = Add(n, a)"),
    "flipped": around(after=f"v = {_FLIP.format('a')}"),
}
SAME_INDICES = {
    "channels last and back": around("t = Transpose<perm=[0,2,3,1]>(x) e = Transpose<perm=[0,3,1,2]>(t)"),
    "values turned twice": around(after=f"t = {_TURN}(a) v = {_TURN}(t)"),
    "a wider type": around("d = Cast<to=11>(x) e = Cast<to=1>(d)"),
}
