"""`python -m armnn_compat`: runs a program as `python` would, after `install()`.

Nothing here imports NumPy, since a program may set `OMP_NUM_THREADS` before it does that itself.
"""

import os
import runpy
import sys
from pathlib import Path

from .aliases import BACKENDS_VARIABLE, SHADOWS, install


def main() -> None:
    # Most calls name only a script, and argparse would add a twentieth to a short program's time.
    is_plain = len(sys.argv) > 1 and not sys.argv[1].startswith("-") and Path(sys.argv[1]).exists()
    kind, words = ("script", sys.argv[1:]) if is_plain else _parsed()
    # For programs that start `python` again.
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(SHADOWS), os.environ.get("PYTHONPATH")])
    )
    sys.argv[:] = words
    if kind == "module":
        install()
        runpy.run_module(words[0], run_name="__main__", alter_sys=True)
    elif kind == "code":
        install()
        sys.argv[0] = "-c"
        exec(compile(words[0], "<string>", "exec"), _fresh_main())
    else:
        if not sys.flags.safe_path:
            sys.path[0] = str(Path(words[0]).resolve().parent)
        install()
        runpy.run_path(words[0], run_name="__main__")


def _parsed() -> tuple[str, list[str]]:
    """What kind of program to run, and its name and arguments."""
    import argparse

    parser = argparse.ArgumentParser(
        prog="python -m armnn_compat",
        usage="%(prog)s [--compute ID,...] (SCRIPT | -m MODULE | -c CODE) [ARGUMENT ...]",
        description="Run a program that was written for ONNX Runtime or LiteRT on Arm NN.",
    )
    parser.add_argument(
        "--compute", metavar="ID,...", help="use these backends, whatever the program asks for"
    )
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument("-c", dest="code", nargs=argparse.REMAINDER, help="run a string")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="a file, with its arguments")
    options = parser.parse_args()
    # argparse ends an option's remainder at "--", and gives the rest to `script`.
    words = [*(options.module or options.code or ()), *options.script]
    if not words:
        parser.error("name a script, or a module after -m")

    if options.compute:
        os.environ[BACKENDS_VARIABLE] = options.compute
    kind = "module" if options.module else "code" if options.code else "script"
    if kind == "script" and not Path(words[0]).exists():
        parser.error(f"there is no file {words[0]}")
    return kind, words


def _fresh_main() -> dict[str, object]:
    sys.modules["__main__"] = type(sys)("__main__")
    return vars(sys.modules["__main__"])


if __name__ == "__main__":
    main()
