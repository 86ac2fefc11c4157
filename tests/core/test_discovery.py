import os
import subprocess
import sys

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from tests.support.plugins import Partial, chain, plugin_source

VARIABLE = "ARMNN_DYNAMIC_BACKENDS_PATH"
PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "{name}"
version = "3.1"
entry-points."armnn.backends".{name} = "{name}"

[tool.hatch.build]
only-include = ["{name}.py"]
"""
DISTRIBUTIONS = {
    "z_good": plugin_source("Good"),
    "z_good_again": plugin_source("Good"),
    "a_future": plugin_source("Future", (2, 0)),
    "a_broken": "import a_module_that_does_not_exist",
    "a_deviceless": "from armnn_core import BackendUnavailableException\n"
    + plugin_source("Deviceless", factory="raise BackendUnavailableException('plug it in')"),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which pip has installed DISTRIBUTIONS."""
    root = tmp_path_factory.mktemp("distributions")
    for name, source in DISTRIBUTIONS.items():
        (root / name).mkdir()
        (root / name / "pyproject.toml").write_text(PROJECT.format(name=name))
        (root / name / f"{name}.py").write_text(source)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation"]
    subprocess.run(
        [*pip, "--target", root / "site", *(root / name for name in DISTRIBUTIONS)], check=True
    )
    return root / "site"


def start(path=None, backends=("CpuRef", "Toy", "A", "B", "Good", "Deviceless")):
    return armnn.Runtime(armnn.CreationOptions(dynamic_backends_path=path, backends=backends))


def loose(runtime):
    return [report for report in runtime.backend_reports if os.sep in report.origin]


def test_installed_plugins_work_beside_broken_ones(site, monkeypatch, caplog):
    monkeypatch.syspath_prepend(site)
    runtime = start()
    reports = {report.origin.split()[0]: report for report in runtime.backend_reports}

    assert runtime.device_spec.supported_backends == ("Good", "CpuRef")
    assert [name for name in reports if name in DISTRIBUTIONS] == sorted(DISTRIBUTIONS)
    assert (reports["z_good"].origin, str(reports["z_good"].version)) == ("z_good 3.1", "1.0")
    assert "already registered as backend, by z_good 3.1" in reports["z_good_again"].reason
    assert "2.0" in reports["a_future"].reason
    assert "a_module_that_does_not_exist" in reports["a_broken"].reason
    assert reports["a_deviceless"].reason == "plug it in"
    assert "a_broken" in caplog.text
    assert "plug it in" not in caplog.text
    model = armnn.load(chain(layers.Negate()), runtime=runtime)
    assert [place.backend for place in model.placement] == ["Good"]
    assert (model.run(np.ones((2, 3)))["y"] == -1).all()


def test_dynamic_backend_refuses_an_installed_plugin_of_another_version(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    with pytest.raises(armnn.RuntimeException, match="Future"):
        armnn.DynamicBackend(__import__("a_future"))


def test_code_comes_before_files_and_files_before_entry_points(tmp_path, register):
    register(Partial("A"))
    (tmp_path / "a_backend.py").write_text(plugin_source("A"))
    (tmp_path / "ref_backend.py").write_text(plugin_source("CpuRef"))
    reports = start(tmp_path).backend_reports
    claims = [(r.id, r.origin.split()[0], r.available) for r in reports if r.id in ("A", "CpuRef")]
    assert claims == [
        ("A", "registered", True),
        ("A", str(tmp_path / "a_backend.py"), False),
        ("CpuRef", str(tmp_path / "ref_backend.py"), True),
        ("CpuRef", "armnn-ref", False),
    ]


def test_folders_give_their_sorted_backend_files_once(tmp_path, monkeypatch):
    (tmp_path / "inner").mkdir()
    files = {"b_backend.py": "B", "a_backend.py": "A", "other.py": "Toy", "inner/c_backend.py": "C"}
    for name, id in files.items():
        (tmp_path / name).write_text(plugin_source(id))
    (tmp_path / "link.py").symlink_to(tmp_path / "a_backend.py")
    entries = tmp_path, tmp_path / "inner" / "..", tmp_path / "link.py", tmp_path / "other.py"
    monkeypatch.setenv(VARIABLE, os.pathsep.join(map(str, entries)))
    path_before = list(sys.path)
    assert [report.id for report in loose(start())] == ["A", "B", "Toy"]
    assert sys.path == path_before


def test_the_option_replaces_the_variable(tmp_path, monkeypatch):
    for id in "AB":
        (tmp_path / f"{id}.py").write_text(plugin_source(id))
    monkeypatch.setenv(VARIABLE, str(tmp_path / "A.py"))
    assert [report.id for report in loose(start(tmp_path / "B.py"))] == ["B"]
    assert loose(start("")) == []


def test_an_empty_entry_is_not_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "a_backend.py").write_text(plugin_source("A"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(VARIABLE, os.pathsep * 2)
    assert loose(start()) == []


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("def broken(", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("", "GetBackendId"),
        (plugin_source(factory="return None"), "not an IBackendInternal"),
        (plugin_source(factory="raise KeyError('oops')"), "oops"),
        (None, "neither a folder nor a .py file"),
    ],
)
def test_no_plugin_stops_a_runtime(tmp_path, caplog, source, reason):
    if source is not None:
        (tmp_path / "toy.py").write_text(source)
    runtime = start(tmp_path / "toy.py")
    (report,) = loose(runtime)
    assert not report.available
    assert reason in report.reason
    assert reason in caplog.text
    assert runtime.device_spec.supported_backends == ("CpuRef",)


def test_plugin_modules_import_no_compiler():
    code = "import sys, armnn_neon, armnn_cl; print({'numba', 'pyopencl'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
