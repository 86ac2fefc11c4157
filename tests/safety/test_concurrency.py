"""Threads, signals and processes."""

import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armnn_core as armnn
from tests.support.backends import load_on, runtime_with
from tests.support.models import ROOT, model_path
from tests.support.plugins import small_cnn

DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
NETWORK, IMAGE = small_cnn()
PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import armnn_core as armnn
from tests.support.plugins import small_cnn
network, image = small_cnn()
model = armnn.load(network, backends=sys.argv[1:], threads=2)
expected = model.run(image)["features"]
"""


def run_script(backend, script, before=""):
    """The output of a process that has used a model, which must end cleanly."""
    runtime_with(backend)
    command = [
        sys.executable,
        "-W",
        "ignore::DeprecationWarning",
        "-c",
        before + PRELUDE + script,
        backend,
    ]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


def test_eight_threads_get_the_results_of_serial_runs(backend):
    model = load_on(backend, DIGITS, alone=True)
    random = np.random.default_rng(0)
    batches = [random.random((1 + i % 3, 1, 8, 8), np.float32) for i in range(200)]
    serial = [model.run(batch)["probabilities"] for batch in batches]
    with ThreadPoolExecutor(8) as pool:
        for outputs, expected in zip(pool.map(model.run, batches), serial):
            assert (outputs["probabilities"] == expected).all()


@pytest.mark.parametrize("closed", ["model", "runtime"])
def test_closing_during_runs_is_safe(backend, closed):
    runtime = armnn.Runtime(armnn.CreationOptions(backends=[backend]))
    model = armnn.load(NETWORK, runtime=runtime)
    expected, running = model.run(IMAGE)["features"], threading.Event()

    def run_until_closed():
        with pytest.raises(armnn.RuntimeException, match="closed"):
            while True:
                assert (model.run(IMAGE)["features"] == expected).all()
                running.set()

    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(run_until_closed) for _ in range(4)]
        running.wait(60)
        (model if closed == "model" else runtime).close()
        for future in futures:
            future.result(60)


def test_ctrl_c_leaves_the_model_usable(backend):
    script = """
signal.signal(signal.SIGALRM, signal.default_int_handler)
for attempt in range(300):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-4 + attempt * 3e-6)
        while True:
            model.run(-image)
    except KeyboardInterrupt:
        assert (model.run(image)["features"] == expected).all()
print("usable")
"""
    assert run_script(backend, script) == "usable"


def test_the_interpreter_exits_cleanly_with_models_open_and_running(backend):
    script = """
def forever():
    while True:
        model.run(image)
threading.Thread(target=forever, daemon=True).start()
time.sleep(0.05)
print("bye")
"""
    assert run_script(backend, script) == "bye"


def test_a_signal_handler_may_close_the_model_during_a_run(backend):
    script = """
signal.signal(signal.SIGALRM, lambda *_: model.close())
for attempt in range(30):
    model = armnn.load(network, backends=sys.argv[1:], threads=2)
    signal.setitimer(signal.ITIMER_REAL, 1e-4 + attempt * 7e-6)
    try:
        while True:
            assert (model.run(image)["features"] == expected).all()
    except armnn.RuntimeException as error:
        assert "closed" in str(error), error
print("closed")
"""
    assert run_script(backend, script) == "closed"


def test_an_earlier_exit_handler_may_wait_for_a_run(backend):
    before = """
import atexit, threading
exiting = threading.Event()
atexit.register(lambda: (exiting.set(), worker.join(100)))
"""
    script = """
def last_run():
    exiting.wait()
    print(model.run(image)["features"].shape == expected.shape)
(worker := threading.Thread(target=last_run, daemon=True)).start()
"""
    assert run_script(backend, script, before) == "True"


def test_a_forked_child_does_not_wait_for_its_parents_threads():
    script = """
from armnn_core.runtime import exits
exits._PATIENCE_SECONDS = 1000
inside = threading.Event()
model = armnn.load(network, backends="CpuRef", debug=lambda *_: (inside.set(), done.wait()))
done = threading.Event()
threading.Thread(target=model.run, args=[image], daemon=True).start()
inside.wait()
if os.fork() == 0:
    signal.alarm(60)
    sys.exit(0)
print(os.wait()[1])
done.set()
"""
    assert run_script("CpuRef", script) == "0"


def test_a_forked_child_works_or_says_why_not(backend):
    script = """
if os.fork() == 0:
    signal.alarm(120)
    try:
        fresh = armnn.load(network, backends=sys.argv[1:], threads=2)
        print([bool((m.run(image)["features"] == expected).all()) for m in (model, fresh)])
    except armnn.ArmnnException as error:
        print(error)
    try:
        model.run(image)
    except armnn.ArmnnException as error:
        print(error)
    sys.exit(0)
assert os.wait()[1] == 0
assert (model.run(image)["features"] == expected).all()
"""
    lines = run_script(backend, script).splitlines()
    if backend == "GpuAcc":
        assert ["fork" in line for line in lines] == [True, True]
    else:
        assert lines == ["[True, True]"]


@pytest.mark.parametrize("name", ["micro_speech_int8.tflite", "mnist_cnn_float.onnx"])
def test_a_pickled_model_runs_in_another_process(tmp_path, name):
    file = tmp_path / name
    file.write_bytes(model_path(name).read_bytes())
    model = armnn.load(file, backends=["CpuAcc"], threads=1)
    file.unlink()
    (info,) = model.inputs.values()
    x = info.quantize(np.random.default_rng(0).random(info.shape))
    script = """
import pickle, sys
model, x = pickle.load(sys.stdin.buffer)
pickle.dump(model.run(x), sys.stdout.buffer)
"""
    reply = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps((model, x)))
    np.testing.assert_equal(pickle.loads(reply), model.run(x))


def test_the_dask_example_scores_a_folder_on_two_workers(tmp_path):
    from PIL import Image

    for file in DIGITS.parent.glob("*.png"):
        np.save(tmp_path / file.stem, np.asarray(Image.open(file))[None, None] / 255)
    command = [sys.executable, ROOT / "examples" / "score_with_dask.py", DIGITS, tmp_path]
    lines = subprocess.check_output(command, text=True, timeout=300).splitlines()
    assert lines == [f"{digit}.npy {digit}" for digit in range(10)]
