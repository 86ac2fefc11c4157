"""Whatever a release made public is still there, and takes the same arguments."""

import griffe
import pytest

from tests.release.interface import MODULES, stub_name, write_interface
from tests.support.models import ROOT

RELEASES = sorted(path.parent for path in ROOT.glob("tests/frozen/*/command.txt"))
every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interface")
    write_interface(folder)
    return folder


def read_stub(module, folder):
    name, collection = stub_name(module), griffe.ModulesCollection()
    path = folder / f"{name}.pyi"
    collection[name] = griffe.visit(name, path, path.read_text(), modules_collection=collection)
    return collection[name]


def breakages(module, old, new):
    stubs = read_stub(module, old), read_stub(module, new)
    return [f"{x.obj.path}: {x.kind.value}" for x in griffe.find_breaking_changes(*stubs)]


@every_release
@pytest.mark.parametrize("module", MODULES)
def test_names_and_parameters_are_kept(release, module, today):
    assert breakages(module, release, today) == []


@every_release
def test_the_command_keeps_its_flags(release, today):
    old, new = (set((x / "command.txt").read_text().splitlines()) for x in (release, today))
    assert sorted(old - new) == []


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        ("def parse(", "def read(", "armnn_core.parse"),
        ("def load(model, *, backends=", "def load(model, *, devices=", "armnn_core.load"),
        ("precision='fp32'", "precision='fp16'", "armnn_core.optimize"),
        ("    inputs: ...\n", "", "armnn_core.Model.inputs"),
        (", ValueError", "", "armnn_core.InvalidArgumentException"),
    ],
)
def test_a_break_would_be_noticed(tmp_path, old, new, broken):
    stub = (RELEASES[0] / "armnn_core.pyi").read_text()
    (tmp_path / "armnn_core.pyi").write_text(stub.replace(old, new))
    assert broken in {x.partition(":")[0] for x in breakages("armnn_core", RELEASES[0], tmp_path)}
