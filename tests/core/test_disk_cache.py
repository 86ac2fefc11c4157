"""Where caches lie, and what they make of damaged and foreign files."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from armnn_core.backend import cache_directory
from armnn_core.store.folder import DiskCache

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs user ids")


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ARMNN_CACHE_DIR", str(tmp_path))
    return DiskCache("backend/programs", "a device")


def test_the_cache_keeps_devices_apart(cache):
    cache.put("key", b"content")
    assert cache.get("key") == b"content"
    assert DiskCache("backend/programs", "another driver").get("key") is None


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-1], lambda x: x[:-1] + b"!"])
def test_a_damaged_entry_is_a_miss(cache, tmp_path, damage):
    cache.put("key", b"content")
    (entry,) = (tmp_path / "backend" / "programs").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.get("key") is None


def test_a_cache_that_cannot_be_written_stays_empty(cache, tmp_path):
    (tmp_path / "backend").write_text("a file in the folder's place")
    cache.put("key", b"content")
    assert cache.get("key") is None


def test_racing_writers_leave_one_whole_entry(cache):
    contents = [bytes([n]) * 100_000 for n in range(16)]
    with ThreadPoolExecutor(8) as pool:
        seen = pool.map(lambda content: cache.put("key", content) or cache.get("key"), contents)
    assert set(seen) <= set(contents)


@posix_only
@pytest.mark.parametrize("settings", [{}, {"HOME": "here"}, {"XDG_CACHE_HOME": "here"}])
def test_without_a_home_the_working_folder_is_not_used(cache, monkeypatch, tmp_path, settings):
    for name in "ARMNN_CACHE_DIR", "XDG_CACHE_HOME", "HOME":
        monkeypatch.delenv(name, raising=False)
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    monkeypatch.chdir(tmp_path)
    cache.put("key", b"content")
    assert cache_directory().is_absolute()
    assert cache.get("key") is None
    assert not list(tmp_path.iterdir())


@posix_only
def test_a_file_that_another_user_could_have_written_is_a_miss(cache, monkeypatch, tmp_path):
    cache.put("key", b"content")
    (entry,) = (tmp_path / "backend" / "programs").iterdir()
    assert entry.stat().st_mode & 0o777 == 0o600
    entry.chmod(0o666)
    assert cache.get("key") is None
    entry.chmod(0o644)
    assert cache.get("key") == b"content"
    theirs = os.stat_result([0, 0, 0, 0, os.geteuid() + 1, 0, 0, 0, 0, 0])
    monkeypatch.setattr(os, "fstat", lambda _: theirs)
    assert cache.get("key") is None
