"""`load(state=...)` gives what passing the same outputs back in gives."""

import pickle

import numpy as np
import pytest

import armnn_core as armnn
from tests.support.backends import load_on
from tests.support.models import model_path
from tests.support.onnx_models import declared, distance, model_of, node, onnx_runtime
from tests.support.open_sizes import programs_made

LLAMA = "today/tiny_llama/optimum/model.onnx"
CACHE = {f"past_key_values.{i}.{x}": f"present.{i}.{x}" for i in range(2) for x in ("key", "value")}


def feeds_for(tokens, length):
    positions = np.arange(length, length + tokens.shape[1])
    return {
        "input_ids": tokens,
        "attention_mask": np.ones((len(tokens), positions[-1] + 1), np.int64),
        "position_ids": np.tile(positions, (len(tokens), 1)),
    }


def test_a_decoder_keeps_its_cache(backend):
    oracle, random = onnx_runtime(model_path(LLAMA)), np.random.default_rng(0)
    model = load_on(backend, model_path(LLAMA), state=CACHE)
    assert (list(model.inputs), list(model.outputs)) == (
        ["input_ids", "attention_mask", "position_ids"],
        ["logits"],
    )
    with programs_made() as made:
        for batch, counts in (1, [5, 1, 1, 248, 1, 1, 3]), (2, [1, 4]):
            model.reset_state()
            cache, length = dict.fromkeys(CACHE, np.zeros((batch, 2, 0, 16), np.float32)), 0
            for count in counts:
                feeds = feeds_for(random.integers(0, 256, (batch, count)), length)
                with pytest.raises(armnn.InvalidArgumentException, match="out of range"):
                    model.run(feeds | {"input_ids": feeds["input_ids"] + 256})
                logits, *present = oracle(feeds | cache)
                assert distance(model.run(feeds)["logits"], logits) < 1e-4
                cache, length = dict(zip(CACHE, present)), length + count
    assert made == [{}]


def history(*shape, joined="Concat"):
    """Its state is all its inputs so far, or their sum."""
    attributes = {"axis": 1} if joined == "Concat" else {}
    nodes = [node(joined, "past,x", "present", **attributes), node("Neg", "present", "y")]
    inputs = [declared("x", ["n", "t"]), declared("past", shape)]
    proto = model_of(nodes, inputs, "y,present")
    for output in proto.graph.output:
        output.CopyFrom(declared(output.name, ["n", "all"]))
    return proto.SerializeToString()


def test_sessions_grow_their_own_state(backend):
    model = load_on(backend, history("n", "p"), state={"past": "present"})
    with model.session() as session:
        session.run([[7.0]])
        for step in range(300):
            result = model.run([[float(step)]])
        assert result.keys() == {"y"}
        assert result["y"].tolist() == [[-x for x in range(300)]]
        assert session.run([[8.0, 9.0]])["y"].tolist() == [[-7, -8, -9]]
    assert pickle.loads(pickle.dumps(model)).run([[1.0]])["y"].tolist() == [[-1]]


def test_caches_of_one_shape_may_grow_apart():
    nodes, inputs = [], []
    for x in "ab":
        nodes += [
            node("Concat", f"old_{x},{x}", f"new_{x}", axis=0),
            node("Neg", f"new_{x}", x * 2),
        ]
        inputs += [declared(x, [f"more_{x}"]), declared(f"old_{x}", [f"had_{x}"])]
    proto = model_of(nodes, inputs, "aa,bb,new_a,new_b")
    for output in proto.graph.output:
        output.CopyFrom(declared(output.name, [f"all_{output.name[-1]}"]))
    model = load_on("CpuRef", proto.SerializeToString(), state={"old_a": "new_a", "old_b": "new_b"})
    model.run([1.0], [2.0])
    model.run([3.0], [4.0, 5.0])
    results = model.run([6.0, 7.0], [8.0])
    assert (results["aa"].tolist(), results["bb"].tolist()) == ([-1, -3, -6, -7], [-2, -4, -5, -8])


def test_sequences_of_a_batch_have_their_own_lengths(backend):
    path, random = model_path("today/tiny_llama/genai_fp32/model.onnx"), np.random.default_rng(0)
    shapes = dict.fromkeys(CACHE, (None, 2, None, 16))
    oracle, model = (
        onnx_runtime(str(path)),
        load_on(backend, path, state=CACHE, input_shapes=shapes),
    )
    cache = dict.fromkeys(CACHE, np.zeros((2, 2, 0, 16), np.float32))
    for count, total in (6, 6), (1, 7), (1, 8):
        mask = np.arange(total) < np.array([[total], [total - 3]])
        feeds = {"input_ids": random.integers(0, 256, (2, count)), "attention_mask": mask * 1}
        logits, *present = oracle(feeds | cache)
        assert distance(model.run(feeds)["logits"][:, :3], logits[:, :3]) < 1e-4
        cache = dict(zip([*CACHE][::2] + [*CACHE][1::2], present))  # The file gives all keys first.


def test_state_starts_as_zeros_of_the_inputs_sizes():
    model = load_on("CpuRef", history("n", "t", joined="Add"), state={"past": "present"})
    assert [model.run(np.ones((2, 3), "f"))["y"].sum() for _ in range(3)] == [-6, -12, -18]


@pytest.mark.parametrize(
    ("state", "shape", "message"),
    [
        ({"future": "present"}, ("n", "p"), 'input "future", which does not exist'),
        ({"past": "future"}, ("n", "p"), 'output "future", which does not exist'),
        ({"past": "y", "x": "y"}, ("n", "p"), "one output to two inputs"),
        ({"past": "present"}, ("n", "p", "d"), "input_shapes"),
        (["past"], ("n", "p"), "maps inputs to outputs"),
    ],
)
def test_state_that_does_not_fit_is_refused(state, shape, message):
    with pytest.raises(armnn.InvalidArgumentException, match=message):
        load_on("CpuRef", history(*shape), state=state)
