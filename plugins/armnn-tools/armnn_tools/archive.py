"""Saving tensors under their names."""

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from armnn_core.backend import Array

# What would make a member's name leave the folder into which it is unpacked, or act on a terminal.
_UNSAFE = re.compile(r"[%\\\x00-\x1f\x7f-\x9f]|^/|\.(?=\.)")


def save_npz(path: Path, tensors: Mapping[str, Array]) -> None:
    """As `numpy.savez`, for any names: characters that are unsafe in a path become %XX."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in tensors.items():
            key = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name)
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
