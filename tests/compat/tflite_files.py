"""A model with what trips a stand-in for LiteRT: shared variables, scalars and awkward names."""

import numpy as np

from tests.support.litert import ModelWriter, Operator, computed, constant, fed, options, schema

FIRST_COUNT = 10


def counter_model():
    """Three signatures share one variable.

    "count" adds `step` to it, and gives it as `total`, with `y = -(x + total)`. "assign" only
    writes it, and "read" gives it times `value`. An inner tensor of "count" is named "y", as are
    two more; one input has no name.
    """

    def start():
        handle = computed(fields={"type": schema().TensorType.RESOURCE})
        made = Operator("VAR_HANDLE", [], [handle], options("VarHandle", sharedName="n"))
        return handle, [
            Operator("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=3)),
            made,
        ]

    writer, is_open = ModelWriter(), {"shapeSignature": [-1]}
    x, step = fed([0.0], fields=is_open), fed(0.0, fields={"name": None})
    before, total = computed(name="y"), computed(name="y")
    inner, y = (computed(shape=(1,), name=name, fields=is_open) for name in ("y", "total"))
    handle, operators = start()
    operators += [
        Operator("READ_VARIABLE", [handle], [before]),
        Operator("ADD", [before, step], [total]),
        Operator("ASSIGN_VARIABLE", [handle, total], []),
        Operator("ADD", [x, total], [inner]),
        Operator("NEG", [inner], [y]),
    ]
    names = "x", "step", "y", "total"
    writer.subgraph(operators, [y, total], inputs=[x, step], signature="count", names=names)

    value, (handle, operators) = fed(0.0), start()
    operators += [
        Operator("ASSIGN_VARIABLE", [handle, value], []),
        Operator("NEG", [value], [computed()]),
    ]
    writer.subgraph(operators, signature="assign", names=("value", "negated"))

    handle, operators = start()
    operators += [
        Operator("READ_VARIABLE", [handle], [before]),
        Operator("MUL", [before, value], [computed()]),
    ]
    writer.subgraph(operators, signature="read", names=("value", "product"))

    handle, (_, made) = start()
    first = constant(np.float32(FIRST_COUNT))
    return writer.subgraph([made, Operator("ASSIGN_VARIABLE", [handle, first], [])]).to_bytes()
