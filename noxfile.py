"""`nox` runs the checks that CI runs; `nox --list` shows the rest."""

import os
from pathlib import Path

import nox

nox.needs_version = ">=2025.2"
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_existing_virtualenvs = True
nox.options.sessions = ["tests"]

PYPROJECT = nox.project.load_toml("pyproject.toml")
PLUGINS = sorted(path.name.removeprefix("armnn-") for path in Path("plugins").glob("armnn-*"))
EDITABLE = ["--editable=.", *(f"--editable=plugins/armnn-{name}" for name in PLUGINS)]
CONVERTERS = ["lightgbm", "onnxmltools", "pandas", "scikit-learn", "skl2onnx", "xgboost"]
FLOOR_TOOLS = ["ai-edge-litert", "hypothesis", "onnxruntime", "pytest"]
# Between them these use every dependency: each backend, both parsers, pyarmnn and the command.
FLOOR_TESTS = [
    "tests/compat/test_switching.py",
    "tests/core/test_runtime.py",
    "tests/onnx/test_attention_forms.py::test_the_standard_s_attention",
    "tests/onnx/test_files.py",
    "tests/onnx/test_unread.py::test_no_result_can_depend_on_the_version_of_onnx",
    "tests/pyarmnn/test_interface.py",
    "tests/tflite/test_models.py::test_lstms_read_all_digits",
    "tests/tools/test_answers.py",
    "tests/tools/test_cli.py",
    "tests/tools/test_pictures.py",
    "tests/tools/test_run.py",
]
WINDOWS_TESTS = [
    "tests/neon/test_tiers.py::test_another_process_specialises_a_running_model_and_later_ones",
    *(f"tests/neon/test_{name}.py" for name in ("cache", "service", "target", "threads")),
    "tests/neon/test_toolchain.py",
    "tests/core/test_disk_cache.py",
    "tests/core/test_store.py",
    "tests/platforms/test_in_use.py",
    "tests/safety/test_first_use.py",
]


def install(session, *requirements, plugins=PLUGINS, group="test"):
    """Install the core and `plugins` from this checkout, with a dependency group."""
    folders = [".", *(f"plugins/armnn-{name}" for name in plugins)]
    grouped = nox.project.dependency_groups(PYPROJECT, group) if group else ()
    session.install(*(f"--editable={folder}" for folder in folders), *grouped, *requirements)
    session.env["ORT_DISABLE_TELEMETRY"] = "1"
    # uv installs no bytecode, so each of the tests' many processes would compile all it imports.
    session.env["PYTHONDONTWRITEBYTECODE"] = None


def slow_tests(session, *arguments):
    session.run("pytest", "-m", "slow", *arguments, *session.posargs)


@nox.session
def demo(session):
    """Classify pictures of digits on each available backend."""
    install(session, "pillow", plugins=["ref", "neon", "cl", "onnx"], group=None)
    session.run("python", "examples/demo.py")


@nox.session
def tests(session):
    """Lint, type-check and test."""
    install(session)
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("pytest", "--numprocesses=logical", "--dist=worksteal", *session.posargs)


@nox.session(python="3.11", venv_backend="uv", reuse_venv=False)
def floors(session):
    """Test with the oldest Python, and the lowest version that each dependency allows."""
    session.install("--resolution=lowest-direct", *EDITABLE)
    frozen = session.run("uv", "pip", "freeze", "--exclude-editable", silent=True, stderr=None)
    lowest = Path(session.create_tmp(), "lowest.txt")
    lowest.write_text(frozen)
    session.install(f"--constraint={lowest}", *FLOOR_TOOLS)
    session.env["ORT_DISABLE_TELEMETRY"] = "1"
    session.run("python", "examples/demo.py")
    session.run("pytest", *(session.posargs or FLOOR_TESTS))


@nox.session
def oracles(session):
    """Run every operator case on the accelerated backends, and models exported from PyTorch."""
    install(session, "torchvision", "onnxscript")
    slow_tests(session, "tests/tflite", "tests/onnx", "--numprocesses=auto")


@nox.session
def classic(session):
    """Train, convert and run models of scikit-learn, XGBoost and LightGBM."""
    install(session, *CONVERTERS)
    slow_tests(session, "tests/classic", "--numprocesses=auto")


@nox.session
def pytorch(session):
    """Test the .pt2 parser and the torch.compile backend against PyTorch."""
    install(session, group="pytorch")
    slow_tests(session, "tests/pytorch", "tests/test_doc_programs.py", "--numprocesses=auto")


@nox.session
def export(session):
    """Export every model, and run it from C. Needs the tools that docs/development.md lists."""
    install(session)
    if not (qemu := Path(session.create_tmp(), "qemu").resolve()).exists():
        create = ["create", "--yes", "--quiet", "--channel=conda-forge", f"--prefix={qemu}"]
        session.run("micromamba", *create, "qemu-execve-aarch64", external=True)
    session.env["PATH"] = os.pathsep.join([os.environ["PATH"], str(qemu / "bin")])
    slow_tests(session, "tests/export", "--numprocesses=auto")


@nox.session
def x86(session):
    """Test CpuAcc with the other instruction sets that this processor can run."""
    install(session)
    slow_tests(session, "tests/neon", "-k", "not emulated", "--numprocesses=auto")


@nox.session
def arm(session):
    """Test CpuAcc on three emulated Arm processors. Needs Debian's qemu-user-static."""
    install(session)
    slow_tests(session, "tests/neon", "-k", "emulated", "--numprocesses=auto")


@nox.session
def windows(session):
    """Test CpuAcc, the caches and the command on Windows' Python. Needs Wine and micromamba."""
    install(session)
    session.env["CI"] = "1"  # A missing backend or model fails, and does not skip.
    pytest = ["tests/platforms/wine.py", "-m", "pytest", "-p", "no:cacheprovider", "-m", ""]
    session.run("python", *pytest, *WINDOWS_TESTS, "-k", "not GpuAcc", *session.posargs)


@nox.session
def rusticl(session):
    """Test GpuAcc on Mesa's OpenCL driver. Needs Debian's mesa-opencl-icd, or RUSTICL_LIBRARY."""
    install(session)
    vendors = Path(session.create_tmp()).resolve()
    (vendors / "rusticl.icd").write_text(os.environ.get("RUSTICL_LIBRARY", "libRusticlOpenCL.so.1"))
    session.env.update({"OCL_ICD_VENDORS": str(vendors), "RUSTICL_ENABLE": "llvmpipe", "CI": "1"})
    session.env["PYOPENCL_CTX"] = "rusticl"
    tests = ["tests/cl/test_drivers.py", "tests/platforms/test_in_use.py"]
    session.run("pytest", "-m", "", *tests, "-k", "not CpuAcc", *session.posargs)


@nox.session
def opencl(session):
    """Test every GpuAcc kernel variant, also with small work-groups and little local memory."""
    install(session)
    slow_tests(session, "tests/cl", "--ignore=tests/cl/test_oclgrind.py", "--numprocesses=auto")


@nox.session
def oclgrind(session):
    """Look for invalid accesses and races in GpuAcc's kernels. Needs Oclgrind."""
    install(session)
    slow_tests(session, "tests/cl/test_oclgrind.py", "--numprocesses=auto")


@nox.session
def leaks(session):
    """Check that memory stays flat over many runs, loads and shapes."""
    install(session)
    slow_tests(session, "tests/safety/test_faults.py")


@nox.session
def fuzz(session):
    """Load and run 30,000 damaged models."""
    install(session)
    slow_tests(session, "tests/safety/test_mutants.py", "--numprocesses=auto")


@nox.session
def installs(session):
    """Build every distribution, and run models from the wheels and from a git URL."""
    install(session)
    slow_tests(session, "tests/test_installs.py")


@nox.session
def benchmark(session):
    """Time CpuAcc beside LiteRT, ONNX Runtime and OpenVINO."""
    install(session, "matplotlib", group="oracles")
    session.install("--no-deps", "openvino")  # Without its telemetry package.
    session.run("python", "benchmarks/cpu.py", *session.posargs)


@nox.session
def forests(session):
    """Time tree ensembles beside ONNX Runtime."""
    plugins = ["ref", "neon", "onnx", "tflite", "compat"]
    install(session, *CONVERTERS, "onnxruntime", plugins=plugins, group=None)
    session.run("python", "benchmarks/forests.py", *session.posargs)


@nox.session
def board(session):
    """Time CpuAcc beside LiteRT and ONNX Runtime on this machine, and print a table to send us."""
    install(session, plugins=["ref", "neon", "tflite", "onnx"], group="oracles")
    session.run("python", "benchmarks/board.py", *session.posargs)


@nox.session
def estimates(session):
    """Estimate how CpuAcc's inner loops run on Arm cores. Needs Debian's llvm-19."""
    install(session, plugins=["ref", "neon"], group=None)
    session.run("python", "benchmarks/arm_estimates.py", *session.posargs)


@nox.session
def applications(session):
    """Run eight applications on ONNX Runtime and on armnn-compat; compare results and times."""
    apps = ["rapidocr", "fastembed", "faster-whisper", "piper-tts", "insightface", "onnxruntime"]
    apps += ["sentence-transformers[onnx]", "optimum-onnx[onnxruntime]"]
    install(session, *apps, plugins=["ref", "neon", "onnx", "tflite", "compat"], group=None)
    session.run("python", "benchmarks/applications.py", *session.posargs)


@nox.session
def support(session):
    """Write docs/support.md."""
    install(session, group=None)
    session.run("python", "docs/make_support_table.py")
