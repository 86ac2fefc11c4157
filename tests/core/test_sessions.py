"""Callers that share a model."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from armnn_core.backend import FunctionBackend, Workload
from tests.support.backends import load_on
from tests.support.plugins import accumulator, chain

X = np.ones((2, 3), np.float32)


def test_each_session_has_its_own_state(backend):
    model = load_on(backend, accumulator())
    with model.session() as first, model.session() as second:
        totals = [x.run([1, 2])["total"][0] for x in (first, first, model, second, first, model)]
        assert totals == [1, 2, 1, 1, 3, 2]
        first.reset_state()
        assert [x.run([1, 2])["total"][0] for x in (first, second, model)] == [1, 2, 3]
    with pytest.raises(armnn.RuntimeException, match="session has been closed"):
        first.run([1, 2])
    with model.session() as third:
        model.close()
        with pytest.raises(armnn.RuntimeException, match="model has been closed"):
            third.run([1, 2])


def test_calls_that_are_alike_mix_with_all_others(backend):
    """From the third of a kind on, a call takes a shorter way."""
    model, x = load_on(backend, accumulator()), np.float32([1, 2])
    (name,), strided = model.inputs, np.float32([1, 0, 2, 0])[::2]
    totals = [model.run(given)["total"] for given in (x, x, x, {name: x}, strided, x, x, [1, 2], x)]
    totals += [model.run(x, out={"total": x * 0})["total"], model.run(x)["total"]]
    np.testing.assert_array_equal(totals, np.outer(range(1, 12), x))
    for wrong in (), (x, x), ({"other": x},), ({name: x, "other": x},), (x[:1],):
        model.reset_state()
        assert [model.run(x)["total"][0] for _ in range(4)] == [1, 2, 3, 4]
        with pytest.raises(armnn.InvalidArgumentException):
            model.run(*wrong)
        assert model.fork().run(x)["total"][0] == model.run(x)["total"][0] == 5


def test_threads_that_share_state_take_turns(backend):
    model = load_on(backend, accumulator())
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda _: model.run([1, 2])["total"][0], range(200))
        assert sorted(totals) == list(range(1, 201))


def test_threads_without_state_run_side_by_side():
    both_inside, entered = threading.Barrier(2), threading.Event()

    def meet(*_):
        entered.set()
        both_inside.wait(30)

    model = load_on("CpuRef", chain(layers.Negate()), debug=meet)
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(model.run, X)
        entered.wait(30)
        assert model.run(2 * X)["y"].max() == -2
        assert other.result()["y"].max() == -1


def test_a_plugin_for_api_1_0_gets_one_call_at_a_time(register):
    inside, overlaps = threading.Lock(), []

    def negate(layer, x):
        overlaps.append(not (alone := inside.acquire(blocking=False)))
        threading.Event().wait(0.001)
        if alone:
            inside.release()
        return -x

    register(FunctionBackend("Toy", {"Negate": negate}))
    model = armnn.load(
        chain(layers.Negate(), layers.Abs(), layers.Negate()), backends=["Toy", "CpuRef"]
    )
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.run, [X] * 20))
    assert overlaps == [False] * 40


def test_outputs_go_to_the_callers_arrays(backend):
    model = load_on(backend, chain(layers.Negate(), layers.Abs()))
    strided, x = np.zeros((2, 6), np.float32), -3 * X
    for target in np.zeros_like(X), strided[:, ::2], x:
        assert model.run(x, out={"y": target})["y"] is target
        np.testing.assert_equal(target, 3 * X)
    assert not strided[:, 1::2].any()
    for out, message in [
        ({"z": X.copy()}, 'out names "z"'),
        ({"y": X.astype("f8")}, "has dtype float64"),
        ({"y": X[:1].copy()}, r"has shape \(1, 3\)"),
        ({"y": np.broadcast_to(X, X.shape)}, "not a writeable"),
    ]:
        with pytest.raises(armnn.InvalidArgumentException, match=message):
            model.run(X, out=out)


class Endless(FunctionBackend):
    """Given a negative number, it runs until it is interrupted."""

    def __init__(self):
        super().__init__("Endless", {"Addition": lambda _, a, b: a + b})
        self.entered, self.written, self.releases = threading.Event(), [], 0

    def compile(self, subgraph, options):
        inner, backend, stop = super().compile(subgraph, options), self, threading.Event()

        class Outer(Workload):
            interrupt = staticmethod(stop.set)

            def run(self, inputs, outputs):
                stop.clear()
                backend.written += outputs
                if any((x < 0).any() for x in inputs):
                    backend.entered.set()
                    assert stop.wait(60)
                else:
                    inner.run(inputs, outputs)

            def clone(self):
                return Outer()

            def release_memory(self):
                backend.releases += 1

        return Outer()


def test_a_backend_fills_the_callers_array_itself(register):
    backend, target = register(Endless()), np.zeros(2, np.float32)
    armnn.load(accumulator(), backends="Endless").run([1, 2], out={"total": target})
    assert any(x is target for x in backend.written) and target.tolist() == [1, 2]


@pytest.mark.parametrize("how", ["timeout", "cancel"])
def test_a_stopped_run_leaves_the_state(register, how):
    backend = register(Endless())
    model = armnn.load(accumulator(), backends="Endless")
    model.run([1, 2])
    options = {"timeout": 0.05} if how == "timeout" else {"cancel": backend.entered}
    with pytest.raises(armnn.CancelledException, match=r"after 0\.05 s|was cancelled"):
        model.run([-1, 2], **options)
    assert model.run([1, 2], timeout=60)["total"].tolist() == [2, 4]


def test_a_timeout_ends_the_wait_for_another_callers_run(register):
    backend, stop = register(Endless()), threading.Event()
    model = armnn.load(accumulator(), backends="Endless")
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(model.run, [-1, 2], cancel=stop)
        backend.entered.wait(60)
        with pytest.raises(armnn.CancelledException):
            model.run([1, 2], timeout=0.02)
        stop.set()
        assert isinstance(other.exception(), armnn.CancelledException)


def test_a_session_that_ends_gives_its_memory_back(register):
    backend = register(Endless())
    model = armnn.load(accumulator(), backends="Endless")
    with model.session() as session:
        session.run([1, 2])
    model.session().run([1, 2])
    assert backend.releases == 2
