"""What keeps a start quick behaves as the standard library's slower ways do."""

import dataclasses
import pickle
import sys
import zipfile
from importlib import metadata

import pytest

from armnn_core import layers
from armnn_core.plugins import entry_points as scanning

FILES = {
    "a_b-1.0.dist-info/METADATA": "Name: a.b\nVersion: 1.0\n\nName: in the description\n",
    "a_b-1.0.dist-info/entry_points.txt": "[x]\nn = n\n[g]\n# c = d\nOne = os.path : join [e]\n",
    "old.egg-info/PKG-INFO": "Name: old\nVersion: 2\n",
    "old.egg-info/entry_points.txt": "[g]\ntwo=os\n",
    "bare-3.dist-info/METADATA": "Name: bare\nVersion: 3\n",
}
SHADOWED = {
    "A.B-0.9.dist-info/METADATA": "Name: A.B\nVersion: 0.9\n",
    "A.B-0.9.dist-info/entry_points.txt": "[g]\nshadowed = os\n",
}


def folder_of(files, folder):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return str(folder)


def archive_of(files, path):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return str(path)


@pytest.mark.parametrize("place", [folder_of, archive_of])
def test_entry_points_are_those_of_importlib(place, tmp_path, monkeypatch):
    places = [place(FILES, tmp_path / "first"), folder_of(SHADOWED, tmp_path / "second")]
    monkeypatch.setattr(sys, "path", [*places, str(tmp_path / "missing"), *sys.path])
    ours = {(x.name, x.origin, x.load()) for x in scanning.entry_points("g")}
    theirs = metadata.entry_points(group="g")
    assert ours == {(x.name, f"{x.dist.name} {x.dist.version}", x.load()) for x in theirs}
    assert len(ours) == 2


def test_a_descriptor_is_an_immutable_value():
    one = layers.Softmax(axis=1)
    assert one == pickle.loads(pickle.dumps(one)) == dataclasses.replace(layers.Softmax(), axis=1)
    assert len({one, layers.Softmax(axis=1), layers.Softmax(), layers.LogSoftmax(axis=1)}) == 3
    assert eval(repr(one), vars(layers)) == one
    for change in (
        lambda: setattr(one, "axis", 0),
        lambda: setattr(one, "axes", 0),
        lambda: delattr(one, "axis"),
    ):
        with pytest.raises(dataclasses.FrozenInstanceError):
            change()
