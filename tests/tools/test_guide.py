"""Does what docs/writing-a-backend.md says, as it is written."""

import os
import re
import shlex
import shutil
import subprocess
import sys

from armnn_core import backend
from armnn_tools import conformance
from tests.support.models import ROOT, model_path

GUIDE = (ROOT / "docs" / "writing-a-backend.md").read_text()
PROGRAMS = {
    "armnn": [sys.executable, "-m", "armnn_tools"],
    "pip": [sys.executable, "-m", "pip"],
    "pytest": [sys.executable, "-m", "pytest"],
    "python": [sys.executable],
}


def test_every_block_of_the_guide_runs(tmp_path):
    shutil.copy(model_path("mlperf_resnet8_float.tflite"), tmp_path / "model.tflite")
    shutil.copy(model_path("mlperf_kws_int8.tflite"), tmp_path / "int8.tflite")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    site = str(tmp_path / "site")
    paths = os.pathsep.join(filter(None, [site, os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    # The project goes to a folder of its own, and is built with the hatchling that is installed.
    offline = ["--target", site, "--no-deps", "--no-index", "--no-build-isolation"]
    printed = ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", GUIDE, re.DOTALL):
        if language == "python":
            (tmp_path / block.split()[1]).write_text(block)
            continue
        for program, *arguments in map(shlex.split, block.splitlines()):
            command = PROGRAMS[program] + arguments + offline * (program == "pip")
            done = subprocess.run(
                command, cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
            printed += done.stdout
    assert "MyNpu conforms" in printed
    assert re.search(r"\d+ on MyNpu", printed)
    assert "SimNpu conforms" in printed
    assert "OnnxRuntime and CpuRef agree" in printed
    assert re.search(r"Dense +FullyConnected", printed)


def test_the_guide_names_all_that_is_public():
    missing = [
        x for x in backend.__all__ + conformance.__all__ if not re.search(rf"\b{x}\b", GUIDE)
    ]
    assert missing == []
