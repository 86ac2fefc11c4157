"""The files that `armnn export` writes, as a C programmer uses them; and what it refuses."""

import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from PIL import Image

import armnn_core as armnn
from armnn_tools.cli import main
from armnn_tools.export import export
from tests.export.libraries import build, on_linux, run_runner, tool
from tests.support.models import ROOT, model_path
from tests.support.onnx_models import declared, model_of, node, random, serialized

pytestmark = on_linux

ODD_NAME = 'é */ #error "%s%n" \\ ??/ ${x};\n@name /*'
SANITIZED = ["-std=c99", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
VALGRIND = ["valgrind", "-q", "--error-exitcode=9", "--leak-check=full", "--fair-sched=yes"]


def lookup():
    gather = node("Gather", "table,i", "", name="pick 100%")
    gather.output.append(ODD_NAME)
    inputs, outputs = [declared("i", ("count",), np.int64)], [declared(ODD_NAME, ("count",))]
    return serialized(model_of([gather], inputs, outputs, {"table": np.float32([10, 20, 30])}))


def test_two_models_in_one_program_with_bad_calls_and_several_instances(tmp_path):
    network = armnn.Network()
    x = network.input("x", (64, 256))
    network.output("y", network.add(armnn.layers.FullyConnected(), x, np.ones((256, 256), "f4")))
    export(network, tmp_path, name="product", threads=3)
    export(lookup(), tmp_path, name="lookup", max_size=4)
    source = Path(__file__).with_name("two_models.c")
    program = build(source, tmp_path, flags=[*SANITIZED, "-Wl,--wrap=calloc"])
    assert subprocess.check_output([program], text=True) == (
        '1 the data of input "i" are NULL, or not aligned to their type\n'
        * 2
        + "1 output 0 overlaps input 0\n"
        '2 axis 0 of input "i" has size -1; it may have 1 to 4\n'
        '5 axis 0 of input "i" has size 5; it may have 1 to 4\n'
        '3 input "i" has 16 bytes, but its shape and type need 24\n'
        f'3 output "{ODD_NAME}" has room for 7 bytes, but needs 8\n'
        '4 Gather "pick 100%": index 7 is out of range for an axis of size 3\n'
        f"{ODD_NAME}\n"
    )
    listed = subprocess.check_output([tool("nm"), "-u", tmp_path / "libarmnn_lookup.a"], text=True)
    assert not {"malloc", "realloc", "mmap"} & set(listed.split())


@pytest.mark.slow
def test_the_command_and_cmake_whatever_the_files_are_called(tmp_path):
    (path := tmp_path / '3 "odd"; ${name} *.onnx').write_bytes(lookup())
    folder = tmp_path / "a folder"
    assert main(["export", str(path), "-o", str(folder), "--max-size", "count=4"]) == 0
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(board C)\n"
        'find_package(armnn_3_odd_name CONFIG REQUIRED PATHS "${CMAKE_SOURCE_DIR}")\n'
        "add_executable(runner runner.c)\n"
        "target_link_libraries(runner PRIVATE armnn::3_odd_name)\n"
    )
    for arguments in ["."], ["--build", "."]:
        subprocess.run([tool("cmake"), *arguments], cwd=folder, check=True)
    assert run_runner(folder, [np.array([2, -3, 1])])[0].tolist() == [30, 10, 20]


def test_the_runner_reads_what_numpy_writes_and_says_what_is_wrong(tmp_path):
    export(serialized(model_of([node("Neg", "x", "y")], [declared("x", (2, 3, 4))])), tmp_path)
    runner, x = build(tmp_path / "runner.c", tmp_path, flags=SANITIZED), random(4, 3, 2).T
    np.testing.assert_array_equal(run_runner(tmp_path, [x])[0], -x)
    whole = (tmp_path / "input0.npy").read_bytes()
    wrong = {"takes <f4": x.astype(float), "axis 1 has size 2": x[:, :2], "has 2 axes": x[..., 0]}
    for problem, content in [*wrong.items(), ("truncated", whole[:-1]), ("not a .npy", b"P6")]:
        path = tmp_path / "wrong.npy"
        path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
        done = subprocess.run([runner, path, tmp_path], capture_output=True, text=True)
        assert (done.returncode, problem in done.stderr) == (1, True), done.stderr


@pytest.mark.slow
def test_a_library_does_not_depend_on_what_the_process_has_compiled_for_other_targets(tmp_path):
    nodes = [node("Conv", "x,w", "c", pads=[1] * 4), node("Sigmoid", "c", "y")]
    model = serialized(
        model_of(nodes, [declared("x", (1, 3, 32, 32))], "y", {"w": random(64, 3, 3, 3)})
    )
    (path := tmp_path / "model.onnx").write_bytes(model)
    command = [sys.executable, "-m", "armnn_tools", "export", path, "--target=cortex-a76"]
    subprocess.run([*command, "-o", tmp_path / "alone"], check=True)
    with armnn.load(path, backends=["CpuAcc"], cache=False):  # It holds packed weights.
        for target in "avx512", "cortex-a76":
            export(path, tmp_path / target, target=target)
    alone, after = (tmp_path / x / "libarmnn_model.a" for x in ("alone", "cortex-a76"))
    assert alone.read_bytes() == after.read_bytes()


REFUSED = {
    "a declined layer": (
        model_of(
            [node("com.example.Volume", "x", "y", name="volume")],
            [declared("x", (3, 3))],
            [declared("y", ())],
        ),
        [],
        "volume.*CpuAcc: ",
    ),
    "strings": (
        model_of([node("Identity", "x", "y")], [declared("x", (1,), object)]),
        [],
        'input "x" is string',
    ),
    "an axis from an input": (
        model_of(
            [node("ReduceSum", "x,a", "y")], [declared("x", (2, 2)), declared("a", (1,), int)]
        ),
        [],
        'depends on the value of input "a"',
    ),
    "no maximum": (None, [], 'axis 0 of input "i" is open.*--max-size "count=N"'),
    "an unknown size": (None, ["--max-size", "length=3"], 'called "length"; there are count, i:0'),
    "a maximum of 0": (None, ["--max-size", "0"], "a maximum must be from 1"),
    "an unknown target": (None, ["--target", "z80"], 'no target "z80".*cortex-a76'),
    "no linker": (None, ["-s", "i=2", "--linker", "no-such-cc"], '"no-such-cc" cannot link'),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_be_exported_is_refused_and_nothing_is_written(case, tmp_path, capfd):
    model, flags, message = REFUSED[case]
    (path := tmp_path / "m.onnx").write_bytes(serialized(model) if model else lookup())
    assert main(["export", str(path), "-o", str(tmp_path), *flags]) == 2
    assert re.search(message, capfd.readouterr().err)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_the_example_that_classifies_a_picture(tmp_path):
    """Valgrind has no AVX-512."""
    target = "avx2" if platform.machine() == "x86_64" else "neon"
    export(model_path("mobilenet_v2_224_int8.tflite"), tmp_path, name="classifier", target=target)
    program = build(ROOT / "examples/export/classify.c", tmp_path)
    Image.open(model_path("inputs/coffee.jpg")).save(tmp_path / "coffee.ppm")
    tool("valgrind")
    command = [*VALGRIND, program, model_path("inputs/imagenet_labels.txt")]
    said = subprocess.check_output(command, input=(tmp_path / "coffee.ppm").read_bytes())
    assert said.startswith(b"espresso: ")


@pytest.mark.slow
def test_the_example_that_listens_for_a_wake_word(tmp_path):
    export(model_path("today/wake_word_streaming_int8.tflite"), tmp_path, name="wake_word")
    program = build(ROOT / "examples/export/listen.c", tmp_path, flags=SANITIZED)

    def times_heard(words):
        subprocess.run(
            [tool("espeak-ng"), "-s", "140", "-w", tmp_path / "said.wav", words], check=True
        )
        samples, rate = soundfile.read(tmp_path / "said.wav", dtype="int16")
        sound = np.pad(soxr.resample(samples, rate, 16000), 32000)
        return subprocess.check_output([program], input=sound.tobytes()).count(b"wake word")

    assert (times_heard("okay nahboo"), times_heard("open the window")) == (1, 0)
