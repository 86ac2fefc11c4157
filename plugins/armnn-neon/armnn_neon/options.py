"""The options a caller gives as ``backend_options={"CpuAcc": {...}}``."""

from typing import NamedTuple

from armnn_core.backend import Option

DECLARED = {"winograd": Option(bool, True, "Let 3x3 convolutions use Winograd's algorithm")}


class Options(NamedTuple):
    winograd: bool = True
