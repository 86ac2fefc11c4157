"""Random sequences of calls, made on LiteRT and on ours."""

import importlib

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from tests.compat.differential import agree, counting, sequences, starts
from tests.compat.tflite_files import counter_model

shapes = st.sampled_from([(1,), (1,), (2,), (3,), (0,), (2, 1)])
dtypes = st.sampled_from([*[np.float32] * 6, np.float64, np.int32])


class Calls(RuleBasedStateMachine):
    """It reads only what LiteRT defines: inputs that have been set, and outputs after a run."""

    def __init__(self, path, keeps_all_tensors):
        super().__init__()
        modules = (f"{x}.interpreter" for x in ("ai_edge_litert", "armnn_compat.litert"))
        self.sides = [
            module.Interpreter(
                str(path),
                experimental_op_resolver_type=module.OpResolverType(3),
                experimental_preserve_all_tensors=keeps_all_tensors,
            )
            for module in map(importlib.import_module, modules)
        ]
        real = self.sides[0]
        self.inputs = [x["index"] for x in real.get_input_details()]
        self.outputs = [x["index"] for x in real.get_output_details()]
        if keeps_all_tensors:
            operators = (x for x in real._get_ops_details() if x["op_name"] != "VAR_HANDLE")
            self.outputs = [int(index) for x in operators for index in x["outputs"]]
        self.defined, self.is_ready = set(), False

    def both(self, call):
        return agree(self.sides, call)

    def shape(self, index):
        return tuple(self.sides[0]._get_tensor_details(index, 0)["shape"])

    @rule(shape=shapes, strict=st.booleans(), index=st.sampled_from([0, 0, 0, 99]))
    def resize(self, shape, strict, index):
        index = index or self.inputs[0]
        before = self.shape(self.inputs[0])
        self.both(lambda x: x.resize_tensor_input(index, shape, strict))
        if self.shape(self.inputs[0]) != before:
            self.defined, self.is_ready = set(), False

    @rule()
    def allocate(self):
        self.is_ready = self.both(lambda x: x.allocate_tensors())

    @rule(port=st.sampled_from([0, 1]), shape=st.none() | shapes, start=starts, dtype=dtypes)
    def set_tensor(self, port, shape, start, dtype):
        index = self.inputs[port]
        value = counting(self.shape(index) if shape is None else shape, start, dtype)
        if self.is_ready and self.both(lambda x: x.set_tensor(index, value)):
            self.defined.add(index)

    @rule(start=starts)
    def write_through_a_view(self, start):
        index = self.inputs[0]
        if self.is_ready and self.both(lambda x: x.tensor(index)().fill(start)):
            self.defined.add(index)

    @rule(method=st.sampled_from(["invoke", "allocate_tensors"]))
    def keep_a_view(self, method):
        def call(interpreter):
            view = interpreter.tensor(self.inputs[0])()
            return getattr(interpreter, method)(), view.shape

        if self.is_ready and all(self.shape(self.inputs[0])):
            assert not self.both(call)

    @rule(start=starts)
    def invoke(self, start):
        for port, index in enumerate(self.inputs):
            if index not in self.defined:
                self.set_tensor(port, None, start, np.float32)
        if self.both(lambda x: x.invoke()):
            self.defined.update(self.outputs)

    @rule()
    def reset(self):
        self.both(lambda x: x.reset_all_variables())

    @rule(shape=shapes, start=starts)
    def count(self, shape, start):
        feed = {"x": counting(shape, start), "step": counting((), start)}
        assert self.both(lambda x: x.get_signature_runner("count")(**feed))
        self.defined, self.is_ready = {*self.inputs, *self.outputs}, True

    @rule(key=st.sampled_from(["assign", "read", "other"]), start=starts, dtype=dtypes)
    def use_another_signature(self, key, start, dtype):
        self.both(lambda x: x.get_signature_runner(key)(value=counting((), start, dtype)))

    @invariant()
    def tensors_are_the_same(self):
        self.both(lambda x: x.get_input_details())
        if self.defined.issuperset(self.outputs):  # LiteRT sizes them only in a run.
            self.both(lambda x: x.get_output_details())
        for index in self.defined:
            self.both(lambda x, i=index: x.get_tensor(i))


@pytest.mark.parametrize("keeps_all_tensors", [False, True])
def test_calls(tmp_path, keeps_all_tensors):
    (path := tmp_path / "counter.tflite").write_bytes(counter_model())
    run_state_machine_as_test(
        lambda: Calls(path, keeps_all_tensors),
        settings=sequences(8),
    )
