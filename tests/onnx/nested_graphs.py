"""Small models with control flow and sizes from data. They take x [rows, 3] and a count."""

import numpy as np
import onnx

from tests.support.onnx_models import declared, graph_of, model_of, node, random

CONSTANTS = {
    "zero": 0,
    "one": 1,
    "two": 2,
    "last": -1,
    "true": True,
    "first_axis": [0],
    "flat": [-1],
    "second_axis": [1],
    "naught": np.float32(0),
    "half": np.float32(0.5),
    "w": random(3, 3),
    "nothing": np.zeros((0, 3), np.float32),
}


def branch(condition, outputs, then, otherwise, results="a"):
    bodies = [graph_of(nodes, outputs=results) for nodes in (then, otherwise)]
    return node("If", condition, outputs, then_branch=bodies[0], else_branch=bodies[1])


def loop(inputs, outputs, carried, nodes, results, suffix=""):
    """The body reads `i`, and may define `more`. Carried values are named, or declared."""
    index, go, more = (name + suffix for name in ("i", "go", "more"))
    formal = [onnx.ValueInfoProto(name=x) if isinstance(x, str) else x for x in carried]
    if not any(more in x.output for x in nodes):
        nodes = [*nodes, node("Identity", go, more)]
    counters = [declared(index, [], np.int64), declared(go, [], bool)]
    return node(
        "Loop", inputs, outputs, body=graph_of(nodes, [*counters, *formal], f"{more},{results}")
    )


def matrix(name):
    return declared(name, [None, None])


# The first `i + 1` rows of x, at most, as `head`.
HEAD = [
    node("Add", "i,one", "length"),
    node("Unsqueeze", "length,first_axis", "stop"),
    node("Slice", "x,first_axis,stop", "head"),
]
COUNTS = node("Greater", "count,one", "counts")
POSITIVE = [node("Greater", "x,naught", "mask"), node("NonZero", "mask", "places")]
GROWN = [
    node("SequenceConstruct", "x", "start"),
    loop("count,true,start", "list", ["s"], [*HEAD, node("SequenceInsert", "s,head", "t")], "t"),
]

MODELS = {
    "branches of other sizes": [
        COUNTS,
        branch("counts", "z", [node("Concat", "x,x", "a", axis=0)], [node("Neg", "x", "a")]),
        node("MatMul", "z,w", "y"),
    ],
    "a quantized value inside and outside a branch": [
        COUNTS,
        node("QuantizeLinear", "x,half", "stored"),
        node("DequantizeLinear", "stored,half", "real"),
        node("Add", "real,real", "sum"),
        branch("counts", "z", [node("Sin", "sum", "a")], [node("Cos", "real", "a")]),
        node("Sum", "z,sum,real", "y"),
    ],
    "a loop that collects": [
        loop(
            "count,true,x",
            "z,all",
            [matrix("s")],
            [node("MatMul", "s,w", "p"), node("Tanh", "p", "t"), node("Neg", "t", "n")],
            "t,n",
        ),
        node("Reshape", "all,flat", "line"),
        node("Reshape", "z,flat", "end"),
        node("Concat", "line,end", "y", axis=0),
    ],
    "a loop whose value grows": [
        loop(
            "count,true,nothing",
            "y",
            [matrix("s")],
            [*HEAD, node("Concat", "s,head", "t", axis=0)],
            "t",
        )
    ],
    "a loop that ends on data": [
        COUNTS,
        loop(
            ",counts,x",
            "y",
            [matrix("s")],
            [
                node("Mul", "s,half", "t"),
                node("ReduceL1", "t", "norm", keepdims=0),
                node("Greater", "norm,half", "more"),
            ],
            "t",
        ),
    ],
    "a loop in a loop": [
        loop(
            "count,true,x",
            "y",
            [matrix("s")],
            [loop("i,true,s", "t", [matrix("u")], [node("Add", "u,x", "v")], "v", suffix="2")],
            "t",
        )
    ],
    "a scan backwards": [
        node(
            "Scan",
            "naught,x",
            "total,y",
            body=graph_of(
                [
                    node("ReduceSum", "row", "r", keepdims=0),
                    node("Add", "s,r", "t"),
                    node("Mul", "row,t", "o"),
                ],
                [declared("s", []), declared("row", [3])],
                "t,o",
            ),
            num_scan_inputs=1,
            scan_input_directions=[1],
            scan_output_axes=[1],
        )
    ],
    "a list that grows": [*GROWN, node("ConcatFromSequence", "list", "y", axis=0)],
    "a list that is edited": [
        *GROWN,
        node("SequenceInsert", "list,w,count", "longer"),
        node("SequenceInsert", "longer,nothing,zero", "longest"),
        node("SequenceErase", "longest,last", "shorter"),
        node("SequenceAt", "shorter,count", "item"),
        node("ConcatFromSequence", "shorter", "all", axis=0),
        node("Concat", "item,all", "y", axis=0),
    ],
    "a list that its loop reads": [
        node("SequenceConstruct", "x", "start"),
        loop(
            "count,true,start",
            "list",
            ["s"],
            [
                node("SequenceAt", "s,last", "p"),
                node("Sin", "p", "q"),
                node("SequenceInsert", "s,q", "t"),
            ],
            "t",
        ),
        node("ConcatFromSequence", "list", "y", axis=1, new_axis=1),
    ],
    "a list that starts empty": [
        node("SequenceEmpty", "", "start"),
        loop(
            "count,true,start",
            "list",
            ["s"],
            [*HEAD, node("SequenceInsert", "s,head,zero", "t")],
            "t",
        ),
        node("SequenceInsert", "list,w", "whole"),
        node("ConcatFromSequence", "whole", "y", axis=0),
    ],
    "a list of rows": [
        node("SplitToSequence", "x", "rows", keepdims=0),
        node("SequenceLength", "rows", "length"),
        loop(
            "length,true",
            "y",
            [],
            [node("SequenceAt", "rows,i", "row"), node("Exp", "row", "e")],
            "e",
        ),
    ],
    "a list of pairs of rows": [
        node("SplitToSequence", "x,two", "pairs"),
        node(
            "SequenceMap",
            "pairs",
            "mapped",
            body=graph_of([node("Softmax", "p", "q", axis=0)], [matrix("p")], [matrix("q")]),
        ),
        node("ConcatFromSequence", "mapped", "y", axis=0),
    ],
    "a list from a branch": [
        COUNTS,
        branch(
            "counts",
            "list",
            [node("SequenceConstruct", "x,w", "a")],
            [node("SequenceConstruct", "w", "a")],
        ),
        node("ConcatFromSequence", "list", "y", axis=0),
    ],
    "an optional from a branch": [
        COUNTS,
        branch(
            "counts",
            "maybe",
            [node("Optional", "x", "a")],
            [node("Optional", "", "a", type=matrix("a").type)],
        ),
        node("OptionalHasElement", "maybe", "has"),
        branch(
            "has", "y", [node("OptionalGetElement", "maybe", "b")], [node("Neg", "w", "b")], "b"
        ),
    ],
    "masked values": [
        *POSITIVE,
        node("Transpose", "places", "indices"),
        node("GatherND", "x,indices", "picked"),
        node("Sqrt", "picked", "roots"),
        node("ScatterND", "x,indices,roots", "y"),
    ],
    "distinct rows": [
        node("Sign", "x", "signs"),
        node("Unique", "signs", "rows,firsts,inverse,counts", axis=0),
        node("Gather", "counts,inverse", "each"),
        node("Concat", "firsts,each", "y", axis=0),
    ],
    "a shape from data": [
        *POSITIVE,
        node("ReduceSum", "places", "total", keepdims=0),
        node("Range", "count,total,two", "line"),
        node("Unsqueeze", "count,first_axis", "copies"),
        node("Concat", "copies,second_axis", "shape", axis=0),
        node("Expand", "line,shape", "y"),
    ],
    "detections": [
        node("Concat", "x,x", "six", axis=1),
        node("Constant", "", "four", value_ints=[4]),
        node("Slice", "six,first_axis,four,second_axis", "corners"),
        node("Unsqueeze", "corners,first_axis", "boxes"),
        node("Transpose", "x", "classes"),
        node("Unsqueeze", "classes,first_axis", "scores"),
        node("Constant", "", "overlap", value_float=0.05),
        node("NonMaxSuppression", "boxes,scores,count,overlap,half", "kept"),
        node("Gather", "kept,two", "chosen", axis=1),
        node("Gather", "kept,zero", "images", axis=1),
        node("Gather", "corners,chosen", "picked"),
        node("Abs", "picked", "regions"),
        node("Unsqueeze", "scores,first_axis", "image"),
        node(
            "RoiAlign",
            "image,regions,images",
            "y",
            output_height=2,
            spatial_scale=2.0,
            coordinate_transformation_mode="output_half_pixel",
        ),
    ],
}


def file_of(name, rows="rows", count=None):
    return _file(MODELS[name], rows, count)


def _file(nodes, rows="rows", count=None):
    inputs = [declared("x", [rows, 3]), *[declared("count", [], np.int64)] * (count is None)]
    constants = CONSTANTS if count is None else {**CONSTANTS, "count": count}
    return model_of(nodes, inputs, "y", constants).SerializeToString()


def feeds_of(rows, count):
    return {"x": random(rows, 3), "count": np.array(count)}


ENDLESS = _file(
    [
        node("Cast", "count", "starts", to=9),
        loop(",starts,x", "y", [matrix("s")], [node("Sin", "s", "t")], "t"),
    ]
)
"""Unless the count is 0."""
