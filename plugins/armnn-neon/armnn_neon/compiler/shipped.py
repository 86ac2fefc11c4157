"""The general kernels that came with the package. An editable install has none.

There is a file for each instruction set. One that extends another holds only what that one lacks.
"""

import hashlib
import pickle
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from armnn_neon.runtime.images import Image
from armnn_neon.runtime.target import INSTRUCTION_SETS, Processor

_PACKAGE = Path(__file__).parent.parent
FOLDER = _PACKAGE / "machine_code"


class Shipment(NamedTuple):
    stamp: str
    """A name for all that decides what a kernel traces to."""
    images: Mapping[str, Image]
    """By symbol."""


def lineage(target: Processor) -> list[Processor]:
    """Its instruction set, then those with the same registers that it extends."""
    own = target.instruction_set
    alike = (x for x in INSTRUCTION_SETS if (x.family, x.lanes) == (own.family, own.lanes))
    return [replace(target, features=x.features) for x in alike if x.features <= own.features]


def file_name(target: Processor) -> str:
    return f"{target.system}-{target.family}-{target.instruction_set.name}.pickle"


@cache
def shipment(target: Processor) -> Shipment:
    try:
        parts = [pickle.loads((FOLDER / file_name(x)).read_bytes()) for x in lineage(target)]
    except FileNotFoundError:
        return Shipment(sources_digest(), {})
    return Shipment(parts[0][0], {x: y for _, images in parts for x, y in images.items()})


@cache
def sources_digest() -> str:
    folders = (_PACKAGE / name for name in ("simd", "kernels", "compiler", "runtime"))
    sources = (path.read_bytes() for folder in folders for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()
