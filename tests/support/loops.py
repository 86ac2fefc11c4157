"""ONNX models of one loop, with bodies of many kinds."""

import numpy as np
import onnx.parser

from .onnx_models import graph_of, random


def parsed(body, collected="", shape="?, 4", **constants):
    """Its body carries `a` to `b`, and may read `x`, `k`, `w` and the constants."""
    results, pieces = ("y, all", f"b, {collected}") if collected else ("y", "b")
    text = f"""<ir_version: 10, opset_import: ["" : 21]>
    m (int64 n, int64[1] k, float[{shape}] x) => ({results}) {{
        {results} = Loop (n, yes, x) <body = step (int64 i, bool go, float[{shape}] a)
            => (on, {pieces}) {{ on = Identity(go) {body} }}>
    }}"""
    model = onnx.parser.parse_model(text)
    constants |= {"yes": True, "w": random(4, 4) / 2, "two": 2, "three": 3, "first": [0]}
    model.graph.initializer.extend(graph_of([], constants=constants).initializer)
    return model


def branching(one, other):
    """Two of three iterations take the first way, which gives `t`. The other gives `e`."""
    return f"""r = Mod(i, three) c = Less(r, two)
        b = If (c) <then_branch = one () => (t) {{ {one} }},
            else_branch = other () => (e) {{ {other} }}>"""


BODIES = {
    "a branch": parsed(branching("p = MatMul(a, w) t = Tanh(p)", "e = Sub(x, a)"), "b"),
    "a branch that keeps the value": parsed(branching("t = Identity(a)", "e = Add(x, a)")),
    "a value that grows": parsed(
        branching("p = MatMul(a, w) t = Tanh(p)", "e = Concat <axis = 0> (a, x)")
    ),
    "an inner loop": parsed(
        """m = Mod(i, three) b = Loop (m, yes, a) <body = inner (int64 j, bool g, float[?, 4] u)
            => (h, v) { h = Identity(g) p = MatMul(u, w) s = Add(p, a) v = Tanh(s) }>""",
        "a",
    ),
    "a slice from the index": parsed(
        """end = Unsqueeze(i, first) s = Slice(a, first, end) total = ReduceSum <keepdims = 0> (s)
        p = Add(a, total) b = Tanh(p)""",
        "total",
    ),
    "sizes from data": parsed(
        """c = Greater(a, x) at = NonZero(c) size = Size(at) f = Cast <to = 1> (size)
        p = Add(a, f) b = Cos(p)""",
        "size",
    ),
    "a range of floats": parsed(
        """f = Cast <to = 1> (i) r = Range(half, f, half) s = ReduceSum <keepdims = 0> (r)
        b = Add(x, s)""",
        half=np.float32(0.5),
    ),
    "tables": parsed(
        """g = Concat <axis = 2> (a, x) r = Resize <mode = "linear"> (g, , scales)
        b = AveragePool <kernel_shape = [2, 1], pads = [1, 0, 0, 0]> (r)""",
        shape="1, 1, ?, 4",
        scales=np.float32([1, 1, 0.75, 1]),
    ),
}


def arrays_for(name, count, rows):
    shape = (1, 1, rows + 1, 4) if name == "tables" else (rows, 4)
    return {"n": np.array(count), "k": np.array([0]), "x": random(*shape)}
