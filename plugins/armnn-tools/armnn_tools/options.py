"""Options that several subcommands take, in groups. Importing this loads no runtime."""

import csv
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .report import CommandError


class Precision(StrEnum):
    FP32 = "fp32"
    FP16 = "fp16"
    BF16 = "bf16"


class Layout(StrEnum):
    NHWC = "nhwc"
    NCHW = "nchw"


def _option(*flags: str, metavar: str, help: str) -> Any:
    return Option(*flags, metavar=metavar, help=help, show_default=False)


Json = Annotated[bool, Option("--json", help="Print one JSON document instead of text.")]
Preferred = Annotated[
    list[str] | None,
    _option("--compute", "-c", metavar="ID", help="Use only these backends, in this order."),
]
PrecisionOption = Annotated[
    Precision,
    Option(
        help="On the backends that can, fp16 stores float tensors in 16 bits, "
        "and bf16 multiplies in bfloat16."
    ),
]
SampleFiles = Annotated[
    list[Path] | None,
    Argument(metavar="INPUT", help="The inputs of one run; by default, random values."),
]


@dataclass(frozen=True)
class RuntimeOptions:
    """How the backends start."""

    threads: Annotated[
        int | None, Option(min=1, metavar="N", help="The most threads that a run may use.")
    ] = None
    backend_option: Annotated[
        list[str] | None,
        _option(metavar="ID.NAME=VALUE", help="A backend's setting, such as GpuAcc.tune=true."),
    ] = None
    dynamic_backends_path: Annotated[
        list[Path] | None,
        Option(
            "--dynamic-backends-path",
            "-b",
            metavar="PATH",
            help="A plugin file, or a folder of *_backend.py files.",
        ),
    ] = None


@dataclass(frozen=True)
class ModelOptions:
    """Which network to make of which file."""

    path: Annotated[Path, Argument(metavar="MODEL", help="A .tflite, .onnx or .pt2 file.")]
    input_shape: Annotated[
        list[str] | None,
        _option(
            "--input-shape",
            "-s",
            metavar="NAME=1,3,48,320",
            help="The shape of an input, or an open size: sequence_length=128.",
        ),
    ] = None
    signature: Annotated[
        str | None, _option(metavar="NAME", help="One of the file's entry points.")
    ] = None
    state: Annotated[
        list[str] | None,
        _option(metavar="IN=OUT", help="Feed an output to an input in the next run; or auto."),
    ] = None
    cache: Annotated[
        Path | None, _option(metavar="FOLDER", help="Keep the stored model in this folder.")
    ] = None


@dataclass(frozen=True)
class TableOptions:
    """What a table does not say of itself."""

    columns: Annotated[
        str | None,
        _option(metavar="A,B,C", help="A table's columns that fill the inputs, in their order."),
    ] = None
    header: Annotated[
        bool | None,
        Option("--header/--no-header", help="Whether a table has a header.", show_default=False),
    ] = None
    separator: Annotated[
        str | None, _option(metavar="CHARACTER", help="What lies between a table's cells.")
    ] = None
    decimal: Annotated[
        str | None, _option(metavar="MARK", help="A table's decimal mark: a point or a comma.")
    ] = None

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise CommandError(f'--separator is "{self.separator}"; give one character')
        if self.decimal not in (None, ".", ","):
            raise CommandError(f'--decimal is "{self.decimal}"; give "." or ","')

    @property
    def column_names(self) -> list[str]:
        return [name.strip() for name in next(csv.reader([self.columns or ""]))]


@dataclass(frozen=True)
class InputOptions(TableOptions):
    """How files become input arrays."""

    quantize: Annotated[
        bool, Option("--quantize", "-q", help="Numbers in text files are real values.")
    ] = False
    mean: Annotated[
        str | None,
        _option(metavar="R,G,B", help="Subtract this from pixels of 0 to 255; one value or three."),
    ] = None
    std: Annotated[str | None, _option(metavar="R,G,B", help="Then divide them by this.")] = None
    bgr: Annotated[bool, Option("--bgr", help="Feed pictures as blue, green, red.")] = False
    layout: Annotated[
        Layout | None,
        Option(case_sensitive=False, help="Where a picture's channels go; by default, by shape."),
    ] = None
    sample_rate: Annotated[
        int | None, Option(min=1, metavar="HZ", help="Resample sounds to this rate.")
    ] = None


@dataclass(frozen=True)
class ResultOptions:
    """What `run` does with the outputs."""

    labels: Annotated[
        Path | None, _option(metavar="FILE", help="One class name a line, not the model's own.")
    ] = None
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="How many classes (by default 5) or boxes.")
    ] = None
    threshold: Annotated[
        float | None, _option(metavar="SCORE", help="The lowest score of a box; by default 0.5.")
    ] = None
    output: Annotated[
        Path | None,
        _option(
            "--output",
            "-o",
            metavar="PATH",
            help="Save to a .npz or a folder, or draw on a picture.",
        ),
    ] = None
    tensor: Annotated[
        list[str] | None, _option(metavar="NAME", help="Return this tensor instead of the outputs.")
    ] = None
    all_tensors: Annotated[
        bool, Option("--all-tensors", help="Save the outputs of every layer too.")
    ] = False
    dequantize: Annotated[
        bool, Option("--dequantize", help="Give quantized outputs as real values.")
    ] = False


@dataclass(frozen=True)
class ExportOptions:
    """Which library to make of which file."""

    path: Annotated[Path, Argument(metavar="MODEL", help="A .tflite, .onnx or .pt2 file.")]
    output: Annotated[Path, _option("--output", "-o", metavar="FOLDER", help="Where it goes.")]
    target: Annotated[
        str, Option(metavar="NAME", help="host, an instruction set such as neon-dot, or a core.")
    ] = "host"
    name: Annotated[
        str | None, _option(metavar="WORD", help="For armnn_WORD_run; by default, the file's.")
    ] = None
    threads: Annotated[
        int | None, Option(min=1, metavar="N", help="The most threads; the host's, or else 4.")
    ] = None
    input_shape: Annotated[
        list[str] | None,
        _option("--input-shape", "-s", metavar="NAME=1,3,48,320", help="The shape of an input."),
    ] = None
    max_size: Annotated[
        list[str] | None,
        _option(metavar="[NAME=]N", help="The maximum of an open size, or of all the others."),
    ] = None
    state: Annotated[
        list[str] | None,
        _option(metavar="INPUT=OUTPUT", help="Feed an output back, as a cache; or auto."),
    ] = None
    last_position: Annotated[
        list[str] | None, _option(metavar="OUTPUT", help="Compute only its last position.")
    ] = None
    signature: Annotated[
        str | None, _option(metavar="NAME", help="One of the file's entry points.")
    ] = None
    backend_option: Annotated[
        list[str] | None, _option(metavar="CpuAcc.NAME=VALUE", help="One of CpuAcc's settings.")
    ] = None
    shared: Annotated[bool, Option("--shared", help="Link a shared library too.")] = False
    linker: Annotated[
        str | None, _option(metavar="COMMAND", help="The C compiler for that; $CC, or else cc.")
    ] = None


def with_groups(command: Callable[..., int]) -> Callable[..., int]:
    """Show Typer the fields of each dataclass parameter, and hand `command` the dataclass."""
    declared = inspect.signature(command).parameters
    members = {
        name: inspect.signature(parameter.annotation).parameters
        for name, parameter in declared.items()
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation)
    }

    @functools.wraps(command)
    def regrouped(**values: Any) -> int:
        groups = {
            name: declared[name].annotation(**{field: values.pop(field) for field in fields})
            for name, fields in members.items()
        }
        return command(**groups, **values)

    flat = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in declared
        for parameter in members.get(name, {name: declared[name]}).values()
    ]
    vars(regrouped)["__signature__"] = inspect.Signature(flat)
    regrouped.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return regrouped
