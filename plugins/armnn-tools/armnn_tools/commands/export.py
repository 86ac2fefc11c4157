"""`armnn export`: writes a model as a native library."""

import re
from importlib.util import find_spec

from .. import terminal
from ..loading import creation_options, named_shape
from ..options import ExportOptions, RuntimeOptions
from ..report import CommandError, Document, Report


def export_model(options: ExportOptions) -> Report:
    if not find_spec("armnn_neon"):
        raise CommandError("export uses the kernels of CpuAcc: install armnn-neon")
    from ..export import export

    maxima = dict(map(_named_size, options.max_size or ()))
    runtime = RuntimeOptions(backend_option=options.backend_option)
    settings = creation_options(runtime, None)["backend_options"]
    if others := settings.keys() - {"CpuAcc"}:
        raise CommandError(f"--backend-option names {min(others)}, but export uses only CpuAcc")
    state = options.state or []
    exported = export(
        options.path,
        options.output,
        name=options.name,
        target=options.target,
        threads=options.threads,
        max_size=maxima.pop("", None),
        max_sizes=maxima,
        shared=options.shared,
        linker=options.linker,
        input_shapes=dict(map(named_shape, options.input_shape or ())),
        signature=options.signature,
        state="auto" if state == ["auto"] else dict(map(_pair, state)),
        last_position=options.last_position or (),
        options=settings.get("CpuAcc"),
    )
    ports = {
        side: [
            {"name": x.name, "dtype": x.info.dtype.name, "shape": x.shape, "max_shape": x.max_shape}
            for x in listed
        ]
        for side, listed in (("inputs", exported.inputs), ("outputs", exported.outputs))
    }
    return Report(vars(exported) | ports | {"files": list(map(str, exported.files))}, _show)


def _named_size(flag: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"(?:(.+)=)?(\d+)", flag, re.DOTALL)):
        raise CommandError(f'--max-size is "{flag}"; write 512, or NAME=512 for one size')
    return match[1] or "", int(match[2])


def _pair(flag: str) -> tuple[str, str]:
    name, equals, output = flag.partition("=")
    if not equals:
        raise CommandError(f'--state is "{flag}"; write INPUT=OUTPUT, or only auto')
    return name, output


def _show(document: Document) -> None:
    terminal.say(
        f"armnn_{document['name']} for {document['target']}, threads: up to {document['threads']}"
    )
    code, data, arena = (document[f"{x}_bytes"] / 1e3 for x in ("code", "data", "arena"))
    terminal.say(f"code {code:,.0f} KB, weights and tables {data:,.0f} KB, arena {arena:,.0f} KB")
    for port in document["inputs"]:
        shape = f"{'up to ' * (-1 in port['shape'])}{port['max_shape']}"
        terminal.say(f"input {port['name']}: {port['dtype']}, {shape}")
    for file in document["files"]:
        terminal.say(f"wrote {file}")
