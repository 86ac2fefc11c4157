"""The public interface as text: a stub for each module, and the command's flags.

A stub holds no private path, so moving a class between private modules leaves it unchanged.
At a release, `python -m tests.release.interface tests/frozen/VERSION` records the interface.
"""

import enum
import functools
import importlib
import inspect
import sys
import typing
from pathlib import Path

import griffe
import typer

from armnn_tools.cli import app

MODULES = (
    "armnn_core",
    "armnn_core.layers",
    "armnn_core.backend",
    "armnn_tools.conformance",
    "pyarmnn",
)
# Only the core makes these, from private parts.
_NO_PUBLIC_CONSTRUCTOR = {"DeviceSpec", "LoadedNetwork", "Model", "OptimizedNetwork"}
_PROTOCOLS = {
    f"__{name}__" for name in ("init", "call", "enter", "exit", "bool", "len", "iter", "getitem")
}


def write_interface(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name in MODULES:
        (folder / f"{stub_name(name)}.pyi").write_text(_stub(importlib.import_module(name)))
    (folder / "command.txt").write_text(
        "\n".join(_usage(typer.main.get_command(app), "armnn")) + "\n"
    )


def stub_name(module):
    return module.replace(".", "_")


def _stub(module):
    public = {name: getattr(module, name) for name in _exported(module)}
    return "".join(f"{line}\n" for x in public.items() for line in _declaration(*x, public))


def _exported(module):
    names = (x for x, value in vars(module).items() if not inspect.ismodule(value))
    return sorted(getattr(module, "__all__", [x for x in names if not x.startswith("_")]))


def _declaration(name, value, public):
    if inspect.isclass(value) and _is_ours(value):
        return _class(name, value, public)
    if inspect.isroutine(value):
        return [f"def {name}{_parameters(value)}: ..."]
    return [f"{name} = {value.value!r}" if isinstance(value, enum.Enum) else f"{name}: ..."]


def _class(name, cls, public):
    """Members of private bases appear as the class's own."""
    bases = [x for x in cls.__mro__[1:-1] if public.get(x.__name__) is x]
    builtins = [x for x in cls.__mro__[1:-1] if x.__module__ == "builtins"]
    lines = []
    for member in sorted(_members(cls)):
        value = getattr(cls, member, None)
        inherited = (x for x in bases if member in _members(x))
        if not any(
            inspect.getattr_static(x, member, None) is inspect.getattr_static(cls, member, None)
            for x in inherited
        ):
            lines += _declaration(member, value, public)
    heading = f"class {name}({', '.join(x.__name__ for x in bases + builtins)}):"
    return [heading, *(f"    {line}" for line in lines or ["..."])]


@functools.cache
def _members(cls):
    names = set()
    for base in filter(_is_ours, cls.__mro__):
        names |= {*vars(base), *inspect.get_annotations(base), *_set_by_constructor(base)}
    if cls.__name__ in _NO_PUBLIC_CONSTRUCTOR:
        names.discard("__init__")
    return {name for name in names if name in _PROTOCOLS or not name.startswith("_")}


def _set_by_constructor(cls):
    """Attributes such as `Model.inputs` show only in the source."""
    source = _source(cls.__module__).classes.get(cls.__name__)
    return [name for name, x in source.members.items() if x.is_attribute] if source else []


@functools.cache
def _source(module):
    path = Path(sys.modules[module].__file__)
    return griffe.visit(stub_name(module), path, path.read_text(encoding="utf-8"))


def _is_ours(cls):
    return cls.__module__.startswith(("armnn_", "pyarmnn"))


def _parameters(function):
    """Without annotations, which name private modules."""
    parameters = [
        x.replace(annotation=x.empty, default=_literal(x.default))
        for x in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters)).replace("=Ellipsis", "=...")


def _literal(default):
    if isinstance(default, enum.Enum):
        return default.value
    plain = isinstance(default, bool | int | float | str | tuple | None)
    return default if plain or default is inspect.Parameter.empty else ...


def _usage(command, path):
    """A line for each thing that a script can rely on."""
    yield path
    declared = inspect.signature(command.callback).parameters
    arguments = [x for x in command.params if x.param_type_name == "argument"]
    for parameter in command.params:
        names = [f"<{arguments.index(parameter)}>"] if parameter in arguments else parameter.opts
        for name in names:
            yield f"{path} {name}" + ("" if getattr(parameter, "is_flag", False) else " VALUE")
            if parameter.multiple or parameter.nargs == -1:
                yield f"{path} {name} repeats"
            if not parameter.required:
                yield f"{path} {name} defaults to {_literal(parameter.default)}"
            for choice in _choices(declared[parameter.name].annotation):
                yield f"{path} {name} takes {_literal(choice)}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _usage(subcommand, f"{path} {name}")


def _choices(annotation):
    if isinstance(annotation, enum.EnumType):
        return list(annotation)
    return [choice for part in typing.get_args(annotation) for choice in _choices(part)]


if __name__ == "__main__":
    write_interface(Path(sys.argv[1]))
