"""Writes a graph as a formula."""

import numpy as np

from tests.support.onnx_models import declared, model_of, node

LOWEST = np.finfo(np.float32).min


class Spelling:
    """`graph.Add(a, b)` adds a node and gives its output's name. Other operands are constants."""

    def __init__(self):
        self.nodes, self.inputs, self.constants = [], {}, {}

    def input(self, name, *shape, dtype=np.float32):
        self.inputs[name] = shape, dtype
        return name

    def __getattr__(self, operator):
        def add(*operands, **attributes):
            names = ",".join(x if isinstance(x, str) else self.constant(x) for x in operands)
            self.nodes.append(node(operator, names, f"t{len(self.nodes)}", **attributes))
            return self.nodes[-1].output[0]

        return add

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.float32(value) if isinstance(value, float) else value
        return name

    def model(self, *outputs, opset=21):
        inputs = [declared(name, *type_) for name, type_ in self.inputs.items()]
        model = model_of(self.nodes, inputs, ",".join(outputs), self.constants, opset=opset)
        return model.SerializeToString()

    def size(self, x, axis):
        return self.Gather(self.Shape(x), axis)
