"""Compiles CpuAcc's general kernels into the wheel. An editable install compiles them on demand.

ARMNN_NEON_PLATFORM names the platform tag of a wheel for another machine, such as
`manylinux_2_17_aarch64` or `win_amd64`.
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_SYSTEMS = {"linux": "linux", "macosx": "darwin", "win_amd64": "win32"}
_MACHINES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}


def _host_tag() -> str:
    tag = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    if sys.platform == "darwin":  # Its Python may be built for both kinds of processor.
        return f"macosx_11_0_{os.uname().machine}"
    return tag if sys.maxsize > 2**32 else "any"


class KernelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        named = os.environ.get("ARMNN_NEON_PLATFORM")
        tag = named or _host_tag()
        system = next((y for x, y in _SYSTEMS.items() if x in tag), None)
        machine = next((y for x, y in _MACHINES.items() if tag.endswith(x)), None)
        if not (system and machine):
            if named:
                raise ValueError(f"CpuAcc has no kernels for ARMNN_NEON_PLATFORM={named}")
            return  # The package installs, and says why it cannot run.
        command = [sys.executable, "-B", "-m", "armnn_neon.compiler.shipping"]
        environment = os.environ | {"PYTHONSAFEPATH": ""}  # It is imported from the working folder.
        subprocess.run(
            [*command, self._folder.name, system, machine],
            cwd=self.root,
            env=environment,
            check=True,
        )
        build_data["force_include"][self._folder.name] = "armnn_neon/machine_code"
        build_data.update(pure_python=False, tag=f"py3-none-{tag}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
