"""Callers that share a model."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from armnn_core.backend import FunctionBackend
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
