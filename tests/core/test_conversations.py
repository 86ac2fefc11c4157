"""Sessions of a language model that branch, go back, are cancelled and run together."""

import copy
import threading
from functools import cache

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

import armnn_core as armnn
from tests.support.backends import load_on
from tests.support.models import model_path
from tests.support.onnx_models import distance, onnx_runtime
from tests.support.open_sizes import programs_made

FORMS = ["optimum/model.onnx", "genai_fp32/model.onnx"]
TOKENS = st.lists(st.integers(0, 255), min_size=1, max_size=5)


def path_of(form):
    return model_path(f"today/tiny_llama/{form}")


def feeds_for(model, tokens, length):
    feeds = {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, length + len(tokens)), np.int64),
        "position_ids": np.arange(length, length + len(tokens))[None],
    }
    return {name: feeds[name] for name in model.inputs}


@cache
def oracle_of(form):
    return onnx_runtime(str(path_of(form)))


def expected_logits(model, form, history):
    """ONNX Runtime's, for the whole history in one call."""
    empty = dict.fromkeys(model.state_pairs, np.zeros((1, 2, 0, 16), np.float32))
    return oracle_of(form)(feeds_for(model, history, 0) | empty)[0]


@pytest.mark.parametrize("form", FORMS)
def test_any_sequence_of_calls_agrees_with_one_stateless_run(backend, form):
    model = load_on(backend, path_of(form), state="auto")
    stopped = threading.Event()
    stopped.set()
    some = st.integers(0, 99)

    class Conversations(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.histories = {model.session(): [], model.session(): []}

        def pick(self, index):
            return [*self.histories.items()][index % len(self.histories)]

        def heard(self, history, tokens, outputs):
            history += tokens
            expected = expected_logits(model, form, history)[:, -len(tokens) :]
            assert distance(outputs["logits"], expected) < 1e-4

        @rule(index=some, tokens=TOKENS)
        def run(self, index, tokens):
            session, history = self.pick(index)
            assert session.length == len(history)
            self.heard(history, tokens, session.run(feeds_for(model, tokens, len(history))))

        @rule(tokens=st.lists(TOKENS, min_size=1, max_size=4), first=some)
        def run_together(self, tokens, first):
            given = {self.pick(first + i)[0]: x for i, x in enumerate(tokens)}
            calls = {x: feeds_for(model, y, x.length) for x, y in given.items()}
            for session, outputs in model.run_together(calls).items():
                self.heard(self.histories[session], given[session], outputs)

        @rule(index=some, how=st.sampled_from(["fork", "copy", "arrays"]))
        def branch(self, index, how):
            session, history = self.pick(index)
            if how == "arrays":
                (other := model.session()).state = session.state
            else:
                other = session.fork() if how == "fork" else copy.copy(session)
            self.histories[other] = history.copy()

        @rule(index=some, count=st.integers(0, 6))
        def rewind(self, index, count):
            session, history = self.pick(index)
            if count > len(history):
                with pytest.raises(armnn.InvalidArgumentException, match="cannot rewind"):
                    session.rewind(count)
            else:
                session.rewind(count)
                del history[len(history) - count :]

        @rule(index=some, tokens=TOKENS)
        def cancel(self, index, tokens):
            session, history = self.pick(index)
            with pytest.raises(armnn.CancelledException):
                session.run(feeds_for(model, tokens, len(history)), cancel=stopped)

        @rule(index=some)
        def fail_together(self, index):
            (good, _), (bad, _) = self.pick(index), self.pick(index + 1)
            calls = {x: feeds_for(model, [y], x.length) for x, y in ((good, 1), (bad, 256))}
            if form.startswith("optimum"):
                with pytest.raises(armnn.InvalidArgumentException, match="out of range"):
                    model.run_together(calls)

        @rule(index=some)
        def reset(self, index):
            session, history = self.pick(index)
            session.reset_state()
            history.clear()

    with programs_made() as made:
        run_state_machine_as_test(
            Conversations, settings=settings(max_examples=4, stateful_step_count=16)
        )
    assert len(made) <= 1


def test_a_rewind_across_a_doubling_of_the_cache(backend):
    model = load_on(backend, path_of(form := FORMS[0]), state="auto")
    history = list(np.random.default_rng(0).integers(0, 256, 260))
    model.run(feeds_for(model, history, 0))
    model.rewind(10)
    logits = model.run(feeds_for(model, [7], 250))["logits"]
    assert distance(logits, expected_logits(model, form, [*history[:250], 7])[:, -1:]) < 1e-4


@pytest.mark.parametrize("form", ["optimum/model_int8.onnx", "genai_int4/model.onnx"])
def test_sessions_of_quantized_models_get_together_what_they_get_alone(form):
    """Each session's activations are rounded by its own scale, whoever runs beside it."""
    model = armnn.load(path_of(form), state="auto")
    prompts = [[5, 6, 7], [200], [9, 1, 1, 80, 3]]
    sessions, loners = ([model.session() for _ in prompts] for _ in range(2))
    for step in prompts, [[1], [2], [3]]:
        calls = {x: feeds_for(model, y, x.length) for x, y in zip(sessions, step)}
        for (session, outputs), loner in zip(model.run_together(calls).items(), loners):
            assert distance(outputs["logits"], loner.run(calls[session])["logits"]) < 1e-4


def test_a_step_of_several_sessions_has_each_product_once():
    model = armnn.load(path_of(FORMS[0]), state="auto")
    model.run_together({model.session(): feeds_for(model, [1] * n, 0) for n in (1, 2, 3, 4)})
    ((original, _), (batch,)), *_ = model._model.batches.items()
    alone, together = ([y.type for y in x.subgraph.get().layers] for x in (original, batch.part))
    assert together.count("FullyConnected") == alone.count("FullyConnected") == 15
    assert together.count("Attention") == 4 * alone.count("Attention") == 8


@pytest.mark.parametrize("form", FORMS)
def test_only_the_last_position_is_computed(backend, form):
    model = load_on(backend, path_of(form), state="auto", last_position="logits")
    assert model.outputs["logits"].shape == (None, 1, 256)
    for tokens, history in ([3, 4, 5, 6], [3, 4, 5, 6]), ([9], [3, 4, 5, 6, 9]):
        logits = model.run(feeds_for(model, tokens, model.length))["logits"]
        assert distance(logits, expected_logits(model, form, history)[:, -1:]) < 1e-4
    model.run(feeds_for(model, [1, 2, 3], 5))
    products = [x.layer for x in model.placement if x.type == "FullyConnected"]
    assert [x.output.shape[1] for x in (products[0], *products[-4:])] == [3, 1, 1, 1, 1]


def test_auto_pairs_by_convention():
    pairs = armnn.load(path_of(FORMS[0]), state="auto").state_pairs
    assert len(pairs) == 4 and pairs["past_key_values.1.value"] == "present.1.value"
    detector = armnn.load(model_path("today/silero_vad_sequence.onnx"), state="auto")
    assert (detector.state_pairs, list(detector.inputs)) == ({"h": "hn", "c": "cn"}, ["input"])
    with pytest.raises(armnn.InvalidArgumentException, match="finds no output"):
        armnn.load(model_path("mnist_cnn_float.onnx"), state="auto")


def test_a_bad_request_changes_nothing():
    model = armnn.load(path_of(form := FORMS[0]), state="auto")
    model.run(feeds_for(model, [1, 2, 3], 0))
    state, name = model.state, "past_key_values.0.key"
    for wrong, message in [
        (state | {name: state[name][..., :5]}, "has shape"),
        (state | {name: state[name][:, :, :1]}, "past_sequence_length is 3 in the state"),
        (state | {"other": 1}, '"other" does not exist'),
        ({name: state[name]}, "is missing"),
    ]:
        with pytest.raises(armnn.InvalidArgumentException, match=message):
            model.state = wrong
    feeds, stranger = feeds_for(model, [4], 3), armnn.load(path_of(form), state="auto").session()
    for call, message in [
        (lambda: model.rewind(-1), "number of positions"),
        (lambda: model.run(feeds, out={"logits": np.empty((1, 2, 256), "f")}), "has shape"),
        (lambda: model.run(feeds, timeout="soon"), "number of seconds"),
        (lambda: model.run_together({model: feeds, stranger: feeds}), "sessions of this model"),
        (lambda: model.run_together({model: feeds, model.session(): {}}), "is missing"),
        (lambda: armnn.load(path_of(form), last_position="words"), "no output"),
    ]:
        with pytest.raises(armnn.InvalidArgumentException, match=message):
            call()
    logits = model.run(feeds)["logits"]
    assert distance(logits, expected_logits(model, form, [1, 2, 3, 4])[:, -1:]) < 1e-4
