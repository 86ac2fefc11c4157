"""The options a caller gives as ``backend_options={"CpuAcc": {...}}``."""

from typing import NamedTuple

from armnn_core.backend import Option

KERNELS = ("tiered", "general", "specialised")
DECLARED = {
    "kernels": Option(
        str,
        "tiered",
        'Start with general kernels and specialise them after a while ("tiered"), or use only '
        '"general" or "specialised" ones',
    ),
    "winograd": Option(bool, True, "Let 3x3 convolutions use Winograd's algorithm"),
}


class Options(NamedTuple):
    kernels: str = "tiered"
    winograd: bool = True
