"""Random sequences of calls, made on ONNX Runtime and on ours."""

import functools
import importlib
from types import SimpleNamespace

import numpy as np
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests.compat.differential import agree, counting, sequences, starts
from tests.support.onnx_models import declared, model_of, node

INPUTS = {"x": (2, 2), "scale": (), "bias": (2,), "unread": (1,)}
OUTPUTS = ["sum", "scaled", "x", "fixed"]


@functools.cache
def sessions(package):
    """One output comes twice, one is an input and one a constant; "bias" has a default."""
    nodes = [node("Add", "x,bias", "sum"), node("Mul", "scale,three", "scaled")]
    inputs = [declared(x, ["n", 2] if x == "x" else shape) for x, shape in INPUTS.items()]
    outputs = [declared(name, None) for name in (*OUTPUTS, "sum")]
    constants = {"bias": np.float32([10, 20]), "three": np.float32(3), "fixed": np.float32([7])}
    data = model_of(nodes, inputs, outputs, constants).SerializeToString()
    ort = importlib.import_module(package)
    options = ort.SessionOptions()
    options.log_severity_level = 4
    return ort, ort.InferenceSession(data, options), ort.InferenceSession(data, options)


shapes = st.sampled_from([(), (1,), (2,), (0, 2), (1, 2), (2, 2), (3, 2), (2, 3), (1, 1, 2)])
batches = st.sampled_from([(0, 2), (1, 2), (2, 2), (3, 2)])
dtypes = st.sampled_from([*[np.float32] * 6, np.float64, np.int32, bool])
arrays = st.builds(counting, shapes, starts, dtypes)
FORMS = {
    "array": lambda ort, x: x,
    "list": lambda ort, x: x.tolist(),
    "scalar": lambda ort, x: x[()],
    "strided": lambda ort, x: np.stack([x, x], -1)[..., 0],
    "value": lambda ort, x: ort.OrtValue.ortvalue_from_numpy(x),
    "nothing": lambda ort, x: None,
}
changes = st.dictionaries(
    st.sampled_from([*INPUTS, "three", "other"]),
    st.none() | st.tuples(st.sampled_from(list(FORMS)), arrays),
    max_size=1,
)
names = st.none() | st.lists(st.sampled_from([*OUTPUTS * 3, "other"]), max_size=3)


def content(value):
    if not value.has_value():
        return None
    return value.numpy(), value.shape(), value.data_type(), value.element_type(), value.is_tensor()


class Calls(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.sides = []
        for package in "onnxruntime", "armnn_compat.onnxruntime":
            ort, session, other = sessions(package)
            side = SimpleNamespace(ort=ort, session=session, other=other, held=[], memory=[])
            side.binding, side.options = session.io_binding(), ort.RunOptions()
            side.options.log_severity_level = 4
            self.sides.append(side)
        self.bound = set()

    def both(self, call):
        return agree(self.sides, call)

    def buffer(self, side, array):
        side.memory.append(array.copy())
        return side.memory[-1]

    @rule()
    def describe(self):
        for method in "get_inputs", "get_outputs", "get_overridable_initializers":
            self.both(
                lambda s, m=method: [(x.name, x.type, x.shape) for x in getattr(s.session, m)()]
            )

    @rule(wanted=names, shape=batches, start=starts, changed=changes)
    def run(self, wanted, shape, start, changed):
        def call(side):
            feed = {"x": counting(shape, start), "scale": counting((), start)}
            feed["unread"] = counting((1,), 0)
            for name, change in changed.items():
                feed.pop(name, None)
                if change:
                    feed[name] = FORMS[change[0]](side.ort, change[1].copy())
            return side.session.run(wanted, feed, side.options)

        if (changed.get("bias") or "_")[0] == "list":
            return  # Only we take an initializer this way.
        # With two faults in one call, either may be the one that is named.
        if not (changed and (self.sides[0].options.terminate or "other" in (wanted or ()))):
            self.both(call)

    @rule(wanted=names, shape=batches, start=starts)
    def run_with_values(self, wanted, shape, start):
        def call(side):
            arrays = {x: counting(shape if x == "x" else INPUTS[x], start) for x in INPUTS}
            feed = {x: side.ort.OrtValue.ortvalue_from_numpy(y) for x, y in arrays.items()}
            return [content(x)[0].copy() for x in side.session.run_with_ort_values(wanted, feed)]

        self.both(call)

    @rule(is_set=st.sampled_from([False, False, True]))
    def terminate(self, is_set):
        for side in self.sides:
            side.options.terminate = is_set

    @rule(shape=batches, start=starts, way=st.sampled_from(["array", "address", "value"]))
    def bind_inputs(self, shape, start, way):
        self.bind_input("x", counting(shape, start), way)
        self.bind_input("scale", counting((), start), way)

    @rule(
        name=st.sampled_from(list(INPUTS)),
        array=arrays,
        way=st.sampled_from(["array", "address", "value"]),
    )
    def bind_input(self, name, array, way):
        def call(side):
            x = self.buffer(side, array)
            if way == "array" and name != "bias":  # Only we take an initializer this way.
                side.binding.bind_cpu_input(name, x)
            elif way == "address":
                side.binding.bind_input(name, "cpu", 0, x.dtype.type, x.shape, x.ctypes.data)
            else:
                side.binding.bind_ortvalue_input(name, side.ort.OrtValue.ortvalue_from_numpy(x))

        self.both(call)

    @rule(
        name=st.sampled_from(OUTPUTS[:2]),
        shape=st.none() | batches | st.just(()),
        by_address=st.booleans(),
    )
    def bind_output(self, name, shape, by_address):
        def call(side):
            if shape is None:
                return side.binding.bind_output(name)
            x = self.buffer(side, counting(shape, 100))
            if by_address:
                return side.binding.bind_output(name, "cpu", 0, np.float32, shape, x.ctypes.data)
            return side.binding.bind_ortvalue_output(name, side.ort.OrtValue.ortvalue_from_numpy(x))

        self.both(call)
        self.bound.add(name)

    @precondition(lambda self: self.sides[0].memory)
    @rule(position=st.integers(0, 9))
    def change_memory(self, position):
        for side in self.sides:
            x = side.memory[-1 - position % len(side.memory)]
            x[...] = counting(x.shape, position, x.dtype)

    @rule(which=st.sampled_from([*["session"] * 5, "other"]))
    def run_binding(self, which):
        if self.both(lambda s: getattr(s, which).run_with_iobinding(s.binding, s.options)):
            self.both(lambda s: s.binding.copy_outputs_to_cpu())
            self.both(lambda s: s.held.extend(s.binding.get_outputs()))
            return
        # A run that fails may have written any of its outputs.
        theirs, ours = ([*x.held, *x.binding.get_outputs()] for x in self.sides)
        for source, target in zip(theirs, ours):
            if source.has_value() and target.has_value():
                target.update_inplace(source.numpy())

    @rule(shape=batches, start=starts, name=st.sampled_from(OUTPUTS[:2]), rebinds=st.booleans())
    def bind_and_run(self, shape, start, name, rebinds):
        self.bind_inputs(shape, start, "array")
        if rebinds or name not in self.bound:
            self.bind_output(name, None, False)
        self.run_binding("session")

    @rule(what=st.sampled_from(["inputs", "outputs"]))
    def clear(self, what):
        self.both(lambda s: getattr(s.binding, f"clear_binding_{what}")())
        if what == "outputs":
            self.bound.clear()
            self.both(lambda s: s.held.clear())  # ONNX Runtime's refer to the binding's own list.

    @invariant()
    def values_are_the_same(self):
        self.both(lambda s: list(map(content, s.binding.get_outputs())))
        self.both(lambda s: s.memory)


TestCalls = Calls.TestCase
TestCalls.settings = sequences(40)
