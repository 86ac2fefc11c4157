"""The store: a later process compiles nothing, and no state of the disk alters a result."""

import compileall
import errno
import mmap
import os
import pickle
import shutil
import subprocess
import sys
import time
import zipfile

import numpy as np
import onnx
import pytest

import armnn_core as armnn
from armnn_core.store import digests, entry
from armnn_core.store.folder import cached_files
from armnn_core.store.records import label_of, recall, wait_for_writes
from tests.support.backends import load_on
from tests.support.models import ROOT, model_path
from tests.support.onnx_models import declared, model_of, node, random
from tests.support.open_sizes import programs_made
from tests.support.plugins import Partial

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs user ids and signals")
LATER = """
import pickle, sys, armnn_core
path, options, inputs = pickle.load(sys.stdin.buffer)
model = armnn_core.load(path, **options)
outputs = [model.run(x) for x in inputs]
unwanted = {"armnn_onnx", "armnn_tflite", "onnx", "tflite", "numba", "llvmlite"}
unwanted |= {"armnn_core.compiler", "armnn_core.layers", "armnn_neon.compiler", "pyopencl"}
assert not unwanted & sys.modules.keys(), unwanted & sys.modules.keys()
assert {place.backend for place in model.placement} == {"CpuAcc"}
pickle.dump(outputs, sys.stdout.buffer)
"""
RUN = """
import sys, numpy, armnn_core
model = armnn_core.load(sys.argv[1], backends="CpuRef")
print(model.run(numpy.ones((1, 48), "f"), numpy.ones((1, 40), "f"))["y"].sum())
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty cache directory. It has no kernels, so these tests use CpuRef."""
    monkeypatch.setenv("ARMNN_CACHE_DIR", str(tmp_path / "home"))
    yield tmp_path / "home"
    wait_for_writes()


@pytest.fixture
def model_file(tmp_path):
    """A model's path, and what it computes."""
    return tmp_path / "model.onnx", write_model(tmp_path / "model.onnx")


def entries(home):
    wait_for_writes()
    return sorted(home.glob("models/*"))


def is_stored(path, formula, backend="CpuRef", **options):
    """Whether a load and a run compile nothing. Either way, the result is right."""
    with programs_made() as made, armnn.load(path, backends=backend, **options) as model:
        check(model, formula)
    return not made


def python(script, *arguments, **options):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def write_model(path, seed=0, doc="", **options):
    weights = np.random.default_rng(seed).standard_normal((48, 40), np.float32)
    nodes = [node("MatMul", "x,w", "a"), node("Add", "a,b", "c"), node("Relu", "c", "y")]
    inputs = [declared("x", ["n", 48]), declared("b", ["m", 40])]
    proto = model_of(nodes, inputs, "y", {"w": weights})
    proto.metadata_props.add(key="doc", value=doc)
    onnx.save(proto, path, **options)
    return lambda x, b: np.maximum(x @ weights + b, 0)


def check(model, formula, rows=3, others=3):
    inputs = random(rows, 48), random(others, 40)
    np.testing.assert_allclose(model.run(*inputs)["y"], formula(*inputs), atol=1e-4)


def calls_of(model, shapes):
    random = np.random.default_rng(0)
    return [
        {
            name: info.quantize(random.random(shape or [n or 1 for n in info.shape]) + 1)
            for name, info in model.inputs.items()
        }
        for shape in shapes
    ]


def in_a_later_process(path, options, inputs, **environment):
    reply = subprocess.check_output(
        [sys.executable, "-c", LATER],
        input=pickle.dumps((path, options, inputs)),
        env=os.environ | environment,
    )
    return pickle.loads(reply)


@pytest.mark.parametrize(
    ("name", "options", "shapes"),
    [
        ("mlperf_vww_int8.tflite", {}, [None]),
        ("ppocr_v4_rec_float.onnx", {}, [(1, 3, 48, 64), (2, 3, 48, 41)]),
        ("today/keras3_bilstm.tflite", {}, [None]),
        ("today/wake_word_streaming_int8.tflite", {}, [None] * 3),
        ("today/tiny_llama/genai_int4/model.onnx", {"state": "auto"}, [(1, 3)]),
    ],
)
def test_a_second_process_imports_no_compiler(name, options, shapes):
    """With no option: fixed and open shapes, a loop, and both kinds of state."""
    with armnn.load(model_path(name), **options) as model:
        inputs = calls_of(model, shapes)
        expected = [model.run(x) for x in inputs]
        if "GpuAcc" in {place.backend for place in model.placement}:
            pytest.skip("this machine has a GPU")
    np.testing.assert_equal(in_a_later_process(model_path(name), options, inputs), expected)


@pytest.mark.parametrize("name", ["mlperf_resnet8_int8.tflite", "mnist_lstm_float.tflite"])
def test_a_stored_model_gives_the_same_bits(backend, tmp_path, name):
    first, second = (load_on(backend, model_path(name), cache=tmp_path) for _ in range(2))
    (inputs,) = calls_of(first, [None])
    with programs_made() as made:
        np.testing.assert_equal(second.run(inputs), first.run(inputs))
    assert not made


def test_a_later_process_needs_only_a_copy_of_a_named_folder(tmp_path):
    options = {"backends": ["CpuAcc", "CpuRef"], "cache": tmp_path / "first"}
    model = armnn.load(original := model_path("mlperf_vww_int8.tflite"), **options)
    options["cache"] = copy = shutil.copytree(tmp_path / "first", tmp_path / "copy")
    before = {x: x.stat().st_mtime_ns for x in copy.iterdir()}
    path, inputs = shutil.copy(original, tmp_path), calls_of(model, [None])
    outputs = in_a_later_process(path, options, inputs, ARMNN_CACHE_DIR=os.devnull)
    np.testing.assert_equal(outputs, [model.run(x) for x in inputs])
    assert {x: x.stat().st_mtime_ns for x in copy.iterdir()} == before


def test_it_keeps_each_executable_and_outlives_the_models_file(backend, tmp_path):
    formula, cache = write_model(path := tmp_path / "model.onnx"), tmp_path / "cache"
    check(load_on(backend, path, cache=cache), formula)
    with programs_made() as made:
        check(model := load_on(backend, path, cache=cache), formula, 7, 7)
        assert not made
        content = path.read_bytes()
        write_model(path, seed=1)
        check(model, formula, 5, 1)
        check(pickle.loads(pickle.dumps(model)), formula)
    with programs_made() as made:
        check(model := load_on(backend, content, cache=cache), formula, 2, 1)
        shutil.rmtree(cache, ignore_errors=sys.platform == "win32")
        check(model, formula, 4, 4)
        assert not made
        check(model, formula, 1, 4)


def test_it_is_on_by_default_and_private(home, model_file):
    assert [is_stored(*model_file) for _ in range(2)] == [False, True]
    (file,) = entries(home)
    assert label_of(file) == str(model_file[0])
    assert sys.platform == "win32" or file.stat().st_mode & 0o777 == 0o600


def test_it_can_be_turned_off(home, model_file, monkeypatch):
    assert not is_stored(*model_file, cache=False)
    monkeypatch.setenv("ARMNN_CACHE_MB", "0")
    assert not is_stored(*model_file) and not home.exists()
    monkeypatch.setenv("ARMNN_CACHE_MB", "lots")
    with pytest.raises(armnn.InvalidArgumentException, match="ARMNN_CACHE_MB is 'lots'"):
        is_stored(*model_file)


def test_bytes_reach_the_disk_only_in_a_named_folder(home, model_file, tmp_path):
    content, formula = model_file[0].read_bytes(), model_file[1]
    assert not is_stored(content, formula) and not home.exists()
    assert [is_stored(content, formula, cache=tmp_path / "named") for _ in "ab"] == [False, True]


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="it needs Linux")
def test_a_file_in_memory_does_not_reach_the_disk(home, model_file):
    with os.fdopen(os.memfd_create("decrypted"), "wb", buffering=0) as file:
        file.write(model_file[0].read_bytes())
        assert not is_stored(f"/proc/self/fd/{file.fileno()}", model_file[1])
    assert not home.exists()


@pytest.mark.parametrize("external", [False, True])
def test_weights_that_are_replaced_at_once_make_it_stale(home, tmp_path, external):
    """The files keep their sizes, their inodes and their times of modification."""
    path, options = tmp_path / "model.onnx", {"location": "w", "save_as_external_data": external}
    found = []
    for round, seed in enumerate([0, 1, 0]):
        (fresh := tmp_path / str(round)).mkdir()
        formula = write_model(fresh / path.name, seed, **options)
        for file in sorted(fresh.iterdir(), reverse=True):
            (tmp_path / file.name).write_bytes(file.read_bytes())
            os.utime(tmp_path / file.name, (1e9, 1e9))
        found.append(is_stored(path, formula))
    assert found == [False, False, True]


def test_a_file_that_changes_before_the_first_run_is_not_stored(home, model_file):
    path, formula = model_file
    with armnn.load(path, backends="CpuRef") as model:
        other = write_model(path, seed=1)
        check(model, formula)
    assert not entries(home) and not is_stored(path, other)


def test_a_file_is_hashed_once_for_all_its_entries(home, model_file, monkeypatch):
    """The drop-in stores a model's description while the model itself is being stored."""
    hashed, digest_of = [], digests._digest_of

    def slowly(file, size):
        hashed.append(file.name)
        time.sleep(0.1)
        return digest_of(file, size)

    monkeypatch.setattr(digests, "_digest_of", slowly)
    with armnn.load(model_file[0], backends="CpuRef") as model:
        assert recall(model_file[0], "description", lambda: "text") == "text"
        check(model, model_file[1])
    assert len(entries(home)) == 2 and hashed == [str(model_file[0])]


@pytest.mark.parametrize("harm", ["weights", "table", "truncate", "empty", "delete"])
def test_damage_costs_only_time(backend, tmp_path, model_file, harm):
    options = {"backend": [backend, "CpuRef"], "cache": tmp_path / "cache"}
    assert [is_stored(*model_file, **options) for _ in range(2)] == [False, True]
    (file,) = options["cache"].iterdir()
    before, content = file.stat(), np.fromfile(file, np.uint8)
    content[: len(content) // 2 : 500] ^= 0x40 * (harm == "weights")
    content[-50] ^= harm == "table"
    content[: {"truncate": 9000, "empty": 0}.get(harm)].tofile(file)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns + (sys.platform == "win32") * 10**9))
    if harm == "delete":
        file.unlink()
    assert [is_stored(*model_file, **options) for _ in range(2)] == [False, True]
    assert len(list(options["cache"].iterdir())) == 1


@posix_only
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("fault", ["owner", "mode"])
def test_what_another_user_could_have_written_is_not_loaded(
    home, model_file, monkeypatch, named, fault
):
    options = {"cache": home / "models"} if named else {}
    is_stored(*model_file, **options)
    (file,) = entries(home)
    if fault == "mode":
        file.chmod(0o666)
    elif os.geteuid() == 0:
        os.chown(file, 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: 12345)
    assert not is_stored(*model_file, **options)


def test_a_folder_that_cannot_be_written_is_no_error(model_file, monkeypatch):
    assert not is_stored(*model_file, cache=model_file[0] / "under a file")
    monkeypatch.setenv("ARMNN_CACHE_DIR", str(model_file[0] / "under a file"))
    assert not is_stored(*model_file)


def test_a_read_only_folder_is_read(home, model_file, monkeypatch):
    is_stored(*model_file)
    shutil.rmtree(home / "digests")

    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(os, "open", refuse)  # Root may write whatever the mode says.
    assert is_stored(*model_file)
    with armnn.load(model_file[0], backends="CpuRef") as model:
        check(model, model_file[1], 5, 1)
    assert len(entries(home)) == 1


def test_a_full_disk_leaves_nothing_behind(home, model_file, monkeypatch):
    def fill(writer, *_):
        writer._file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(entry.Writer, "finish", fill)
        assert not is_stored(*model_file) and not entries(home)
    assert [is_stored(*model_file) for _ in range(2)] == [False, True]


def test_a_kill_during_a_write_costs_only_time(home, model_file):
    dying = """
import os
from armnn_core.store.entry import Writer
Writer.finish = lambda self, *_: (self._file.write(bytes(99999)), os._exit(9))
"""
    assert python(dying + RUN, model_file[0]).wait() == 9
    assert [".draft" in x.suffixes for x in entries(home)] == [True]
    assert [is_stored(*model_file) for _ in range(2)] == [False, True]
    assert [".draft" in x.suffixes for x in entries(home)] == [False]


def test_eight_processes_at_once_leave_a_whole_entry(home, model_file):
    path, formula = model_file
    processes = [python(RUN, path) for _ in range(8)]
    sums = [float(process.communicate()[0]) for process in processes]
    assert sums == pytest.approx([formula(np.ones((1, 48)), 1).sum()] * 8, rel=1e-5)
    assert len(entries(home)) == 1 and is_stored(path, formula)


def test_the_least_recently_used_go_first_and_keep_running(home, tmp_path, monkeypatch):
    monkeypatch.setenv("ARMNN_CACHE_MB", "1")
    (mine := home / "models" / "notes.txt").parent.mkdir(parents=True)
    mine.write_bytes(bytes(2_000_000))
    paths = [tmp_path / f"{name}.onnx" for name in "abc"]
    formulas = [write_model(x, seed, doc="d" * 190_000) for seed, x in enumerate(paths)]
    assert not is_stored(paths[0], formulas[0]) and not is_stored(paths[1], formulas[1])
    in_use = armnn.load(paths[1], backends="CpuRef")
    assert is_stored(paths[0], formulas[0]) and not is_stored(paths[2], formulas[2])
    if sys.platform != "win32":  # There, a file that is in use stays.
        labels = {label_of(x.path) for x in cached_files()} - {None}
        assert labels == {str(paths[0]), str(paths[2])}
    assert sum(x.nbytes for x in cached_files()) <= 1e6 and mine.exists()
    paths[1].unlink()
    check(in_use, formulas[1])
    check(in_use, formulas[1], 5, 1)


@posix_only
def test_ever_new_values_leave_one_file_and_no_descriptors(home, tmp_path):
    inputs = [declared("x", [2, 3]), declared("order", [2], np.int64)]
    nodes = [node("Gather", "order,zero", "axis"), node("CumSum", "x,axis", "y")]
    onnx.save(model_of(nodes, inputs, "y", {"zero": np.int64(0)}), path := tmp_path / "model.onnx")
    x, before = random(2, 3), len(os.listdir("/dev/fd"))  # noqa: PTH208
    with armnn.load(path, backends="CpuRef", cache=home / "models") as model:
        for call in range(60):
            np.testing.assert_allclose(model.run(x, [call % 2, call % 20])["y"], x.cumsum(call % 2))
        assert len(entries(home)) == 1 and len(os.listdir("/dev/fd")) <= before + 1  # noqa: PTH208


def test_another_version_of_a_library_of_the_parser_makes_it_stale(
    home, model_file, tmp_path, monkeypatch
):
    is_stored(*model_file)
    (newer := tmp_path / "site" / "onnx-99.dist-info").mkdir(parents=True)
    (newer / "METADATA").write_text("Name: onnx\nVersion: 99\n")
    monkeypatch.syspath_prepend(newer.parent)
    assert not is_stored(*model_file)


@pytest.mark.parametrize("form", ["edited", "bytecode", "archive"])
def test_other_code_makes_it_stale(home, model_file, tmp_path, form):
    """armnn_ref folds constants for the parsers. It has the same version here, but other files."""
    site = tmp_path / ("site.zip" if form == "archive" else "site")
    environment = os.environ | {"PYTHONPATH": str(site)}
    counts = []
    for edit in "", "# upgraded", "# upgraded":
        if len(counts) < 2:
            package = tmp_path / "site" / "armnn_ref"
            shutil.rmtree(package, ignore_errors=True)
            shutil.copytree(ROOT / "plugins" / "armnn-ref" / "armnn_ref", package)
            (package / "extra.py").write_text(f"NOTE = {edit!r}")
            if form == "bytecode":
                compileall.compile_dir(package, quiet=1, legacy=True, force=True)
                for source in package.rglob("*.py"):
                    source.unlink()
            if form == "archive":
                with zipfile.ZipFile(site, "w") as archive:
                    for file in *package.rglob("*.py"), *(ROOT / "armnn_core").rglob("*.py"):
                        base = package.parent if package in file.parents else ROOT
                        archive.write(file, file.relative_to(base))
        assert python(RUN, model_file[0], env=environment, cwd=tmp_path).wait() == 0
        counts.append(len(entries(home)))
    assert counts == [1, 2, 2]


def test_a_plugins_saved_arrays_are_mapped(tmp_path, model_file, register):
    restored = []

    class Saving(Partial):
        def compile(self, subgraph, options):
            workload = super().compile(subgraph, options)
            workload.save = lambda: {"packed": np.arange(5000.0)}
            return workload

        def restore(self, subgraph, saved, options):
            restored.append(saved["packed"])
            return super().compile(subgraph, options)

    register(Saving("Saving", "Addition"))
    options = {"backend": ["Saving", "CpuRef"], "cache": tmp_path / "cache"}
    assert [is_stored(*model_file, **options) for _ in range(2)] == [False, True]
    (packed,) = restored
    assert isinstance(packed.base, mmap.mmap) and not packed.flags.writeable
    assert packed.ctypes.data % 64 == 0 and packed.tolist() == list(range(5000))


def test_a_plugin_that_promises_nothing_is_asked_again(tmp_path, register):
    formula = write_model(path := tmp_path / "model.onnx")
    options = {"backends": ["Old", "CpuRef"], "input_shapes": {"x": (3, 48), "b": (3, 40)}}
    old = register(Partial("Old", "Addition"))
    for types in ["Addition"], ["Addition"], ["Addition", "Activation"]:
        old.functions.update(dict.fromkeys(types, old.functions["Addition"]))
        check(model := armnn.load(path, cache=tmp_path / "cache", **options), formula)
        assert [x.type for x in model.placement if x.backend == "Old"] == types
