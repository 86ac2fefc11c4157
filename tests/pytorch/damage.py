"""Edits .pt2 files. Damage to the bytes rarely gets past the zip's checksums, so most is inside."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np

FILES = Path(__file__).parent / "files"
RUNNING = ["pictures", "decoder", "meter"]
_AWKWARD = [
    0,
    1,
    2,
    3,
    -1,
    -2,
    7,
    255,
    2**16,
    2**31 - 1,
    2**63 - 1,
    -(2**63),
    0.5,
    None,
    True,
    "",
    [],
    {},
]


def calls_of(name):
    """The inputs of each call that make_files.py has made, and PyTorch's outputs."""
    calls = {}
    with np.load(FILES / f"{name}.npz") as arrays:
        for key, array in arrays.items():
            number, kind, _ = key.split("/")
            calls.setdefault(number, ([], []))[kind == "output"].append(array)
    return list(calls.values())


def edited(name, entry, edit):
    """The file, with `edit(content)` for one entry. JSON is edited in place; None deletes."""
    with (
        zipfile.ZipFile(FILES / f"{name}.pt2") as source,
        zipfile.ZipFile(file := io.BytesIO(), "w") as target,
    ):
        for path in source.namelist():
            data = source.read(path)
            if path.endswith(entry) and path.endswith(".json"):
                edit(record := json.loads(data))
                data = json.dumps(record)
            elif path.endswith(entry):
                data = edit(data)
            if data is not None:
                target.writestr(path, data)
    return file.getvalue()


def _places(record):
    """Each container, with each of its keys."""
    keys = (
        record
        if isinstance(record, dict)
        else range(len(record))
        if isinstance(record, list)
        else ()
    )
    for key in keys:
        if key not in ("metadata", "device", "requires_grad", "kind"):
            yield record, key
            yield from _places(record[key])


def mutant(random):
    """A file with one or two values changed, and inputs for it."""

    def pick(items):
        return items[random.integers(len(items))]

    def change(record):
        for _ in range(pick([1, 1, 2])):
            places = list(_places(record["graph_module"]["graph"]["nodes"] if in_nodes else record))
            if not places:
                return
            container, key = pick(places)
            peers = [x[k] for x, k in places if k == key]
            match pick(["awkward", "awkward", "peer", "peer", "step", "delete"]):
                case "step" if isinstance(container[key], int):
                    container[key] += pick([-1, 1])
                case "delete":
                    del container[key]
                case how:
                    container[key] = json.loads(
                        json.dumps(pick(peers if how == "peer" else _AWKWARD))
                    )

    name, entry = pick(RUNNING), pick(["model.json"] * 5 + ["weights_config.json"])
    in_nodes = entry == "model.json" and random.random() < 0.6
    return edited(name, entry, change), calls_of(name)[0][0]
