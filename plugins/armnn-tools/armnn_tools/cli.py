"""The `armnn` command: its subcommands and their flags.

Each subcommand imports its module of `commands` when it is called, so that the command starts fast.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from . import terminal
from .options import (
    ExportOptions,
    InputOptions,
    Json,
    ModelOptions,
    Precision,
    PrecisionOption,
    Preferred,
    ResultOptions,
    RuntimeOptions,
    SampleFiles,
    with_groups,
)
from .report import Exit

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def armnn(
    context: typer.Context,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
    traceback: Annotated[bool, Option("--traceback", help="Show where an error arose.")] = False,
) -> None:
    """Run, inspect and time models with Arm NN for Python, and write backends for it."""
    context.obj["traceback"] = traceback
    if version:
        from importlib import metadata

        terminal.say(f"armnn {metadata.version('armnn-tools')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help(), err=True)
        raise typer.Exit(Exit.ERROR)


@app.command()
@with_groups
def backends(*, runtime: RuntimeOptions, json: Json = False) -> int:
    """List every backend, with its device or why it is unusable."""
    from .commands.backends import list_backends

    return list_backends(runtime).publish(json)


@app.command()
def cache(
    *,
    clear: Annotated[bool, Option("--clear", help="Remove all, kernels too.")] = False,
    json: Json = False,
) -> int:
    """List the stored models, from the most recently used."""
    from .commands.cache import show_cache

    return show_cache(clear=clear).publish(json)


@app.command()
@with_groups
def inspect(
    *,
    model: ModelOptions,
    compute: Preferred = None,
    dot: Annotated[
        Path | None, Option(metavar="FILE", help="Write a Graphviz drawing, coloured by backend.")
    ] = None,
    every: Annotated[bool, Option("--all", help="List repeated blocks each time.")] = False,
    precision: PrecisionOption = Precision.FP32,
    runtime: RuntimeOptions,
    json: Json = False,
) -> int:
    """Show a model's inputs and outputs, and where each layer runs."""
    from .commands.inspect import inspect_model
    from .loading import Loader

    return inspect_model(Loader(model, runtime, precision), compute, dot, every=every).publish(json)


@app.command()
@with_groups
def run(
    *,
    model: ModelOptions,
    files: Annotated[
        list[Path],
        Argument(metavar="INPUT", help="Pictures, sounds, tables, .npy or .npz files, or folders."),
    ],
    compute: Preferred = None,
    results: ResultOptions,
    inputs: InputOptions,
    keep_state: Annotated[
        bool, Option("--keep-state", help="Carry a recurrent model's state from file to file.")
    ] = False,
    precision: PrecisionOption = Precision.FP32,
    runtime: RuntimeOptions,
    json: Json = False,
) -> int:
    """Run a model on files."""
    from .commands.run import run_files
    from .loading import Loader

    loader = Loader(model, runtime, precision)
    return run_files(loader, compute, files, inputs, results, keep_state=keep_state).publish(json)


@app.command("compile")
@with_groups
def compile_(
    *,
    model: ModelOptions,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FOLDER", help="Instead of the cache directory."),
    ] = None,
    compute: Preferred = None,
    precision: PrecisionOption = Precision.FP32,
    runtime: RuntimeOptions,
    json: Json = False,
) -> int:
    """Compile a model ahead of time, with its fastest kernels. Each -s is a size to prepare."""
    from .commands.compile import compile_model
    from .loading import Loader

    return compile_model(Loader(model, runtime, precision), compute, output).publish(json)


@app.command()
@with_groups
def export(*, options: ExportOptions, json: Json = False) -> int:
    """Write a model as a C library that needs no Python."""
    from .commands.export import export_model

    return export_model(options).publish(json)


@app.command()
@with_groups
def bench(
    *,
    model: ModelOptions,
    files: SampleFiles = None,
    compute: Annotated[
        list[str] | None,
        Option("--compute", "-c", metavar="ID", help="The backends to time; by default, all."),
    ] = None,
    runs: Annotated[
        int | None, Option(min=1, metavar="N", help="Timed runs; by default, two seconds' worth.")
    ] = None,
    inputs: InputOptions,
    precision: PrecisionOption = Precision.FP32,
    runtime: RuntimeOptions,
    json: Json = False,
) -> int:
    """Measure load time, latency and memory on each backend."""
    from .commands.bench import Benchmark, bench_backends
    from .loading import Loader

    benchmark = Benchmark(Loader(model, runtime, precision), files or [], inputs, runs)
    return bench_backends(benchmark, compute).publish(json)


@app.command()
@with_groups
def profile(
    *,
    model: ModelOptions,
    files: SampleFiles = None,
    compute: Preferred = None,
    runs: Annotated[int, Option(min=1, metavar="N", help="Show the median one of N runs.")] = 11,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="Show only the N slowest steps.")
    ] = None,
    trace: Annotated[
        Path | None, Option(metavar="FILE", help="Write a Chrome trace, which Perfetto opens.")
    ] = None,
    inputs: InputOptions,
    precision: PrecisionOption = Precision.FP32,
    runtime: RuntimeOptions,
    json: Json = False,
) -> int:
    """Time each layer."""
    from .commands.profile import measure, profile_report
    from .loading import Loader

    measured = measure(Loader(model, runtime, precision), compute, files or [], inputs, runs)
    return profile_report(measured, top, trace).publish(json)


@app.command()
@with_groups
def compare(
    *,
    model: ModelOptions,
    files: SampleFiles = None,
    compute: Annotated[
        list[str] | None,
        Option(
            "--compute", "-c", metavar="ID", help="Two backends, or one to compare with CpuRef."
        ),
    ] = None,
    own_runtime: Annotated[
        bool, Option("--own-runtime", help="Compare with ONNX Runtime or LiteRT instead.")
    ] = False,
    every: Annotated[bool, Option("--all", help="Go on after the first disagreement.")] = False,
    inputs: InputOptions,
    runtime: RuntimeOptions,
    json: Json = False,
) -> int:
    """Find the first layer at which two backends, or we and the format's runtime, disagree."""
    from .commands.compare import compare_backends
    from .commands.compare_own import compare_with_own_runtime
    from .loading import Loader

    command = compare_with_own_runtime if own_runtime else compare_backends
    return command(Loader(model, runtime), compute, files or [], inputs, every=every).publish(json)


@app.command()
@with_groups
def check(
    *,
    backend: Annotated[str, Argument(metavar="BACKEND", help="The id of the backend.")],
    declined: Annotated[
        bool, Option("--declined", help="List the declined cases too, with the reasons.")
    ] = False,
    only: Annotated[
        list[str] | None,
        Option("--filter", "-k", metavar="TEXT", help="Only the cases with TEXT in their name."),
    ] = None,
    runtime: RuntimeOptions,
    json: Json = False,
) -> int:
    """Test a backend against CpuRef and the plugin contract."""
    from .commands.check import run_kit

    return run_kit(backend, runtime, only or [], list_declined=declined).publish(json)


@app.command()
def new_backend(
    name: Annotated[str, Argument(metavar="NAME", help="The id of the backend, such as MyNpu.")],
    directory: Annotated[
        Path | None, Option(metavar="PATH", help="The project's folder; by default, armnn-NAME.")
    ] = None,
    json: Json = False,
) -> int:
    """Write a working plugin project, with its tests."""
    from .commands.new_backend import write_project

    return write_project(name, directory).publish(json)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    settings = {"traceback": False}
    with terminal.session():
        try:
            return int(app(arguments, prog_name="armnn", standalone_mode=False, obj=settings))
        except Exception as error:
            if settings["traceback"]:
                raise
            terminal.complain(terminal.describe(error))
            return Exit.ERROR
