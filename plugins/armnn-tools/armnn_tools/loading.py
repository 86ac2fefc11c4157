"""From flags to a Runtime and a Model."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import armnn_core as armnn
from armnn_core.backend import Array

from .options import ModelOptions, Precision, RuntimeOptions
from .report import CommandError
from .sizes import Names, names_of, with_named_sizes

REFERENCE = "CpuRef"


def backend_list(flags: Iterable[str] | None) -> list[str] | None:
    """The ids of `-c A -c B` or `-c A,B`; None if there are none."""
    ids = (id.strip() for flag in flags or () for id in flag.split(","))
    return list(dict.fromkeys(ids)) or None


def creation_options(options: RuntimeOptions, backends: Sequence[str] | None) -> dict[str, Any]:
    """The keywords that `CreationOptions` and `load` have in common."""
    paths = options.dynamic_backends_path
    return {
        "backends": backends,
        "threads": options.threads,
        "backend_options": _settings(options.backend_option or ()),
        "dynamic_backends_path": os.pathsep.join(map(str, paths)) if paths else None,
    }


def start_runtime(options: RuntimeOptions, needed: Sequence[str] | None = None) -> armnn.Runtime:
    """A Runtime with every backend, or with just those `needed`, of which none may be missing."""
    runtime = armnn.Runtime(armnn.CreationOptions(**creation_options(options, needed)))
    try:
        for id in needed or ():
            runtime.device_spec.get_backend(id)
    except armnn.ArmnnException:
        runtime.close()
        raise
    return runtime


@dataclass(frozen=True)
class Loader:
    """A model file, with all that the command line says about how to load it."""

    model: ModelOptions
    runtime: RuntimeOptions
    precision: Precision = Precision.FP32

    def load(
        self,
        backends: Sequence[str] | None,
        *,
        outputs: Sequence[str] | None = None,
        debug: Callable[[str, Array], object] | None = None,
        cache: bool = True,
        runtime: armnn.Runtime | None = None,
    ) -> armnn.Model:
        """`cache` is whether to use the default store. A folder that a flag names always is."""
        creation = creation_options(self.runtime, backends)
        return armnn.load(
            self.model.path,
            **({"runtime": runtime, "backends": backends} if runtime else creation),
            input_shapes=self._shapes(),
            signature=self.model.signature,
            precision=self.precision.value,
            outputs=outputs,
            debug=debug,
            state=self._state(),
            cache=self.model.cache or cache,
        )

    @cached_property
    def declared(self) -> tuple[dict[str, armnn.TensorInfo], Names]:
        """The file's inputs, and the names of their axes, if `-s` may name one of those."""
        if all(len(shape) > 1 for shape in self._flags.values()):
            return {}, {}
        from armnn_core.compiler.parsing import ParseOptions, read_source

        source = read_source(self.model.path, ParseOptions(signature=self.model.signature))
        return dict(source.inputs), dict(source.dimension_names)

    @cached_property
    def named_sizes(self) -> dict[str, int]:
        inputs, names = self.declared
        labels = {x for name, info in inputs.items() for x in names_of(name, info, names)} - {""}
        single = {
            x: shape[0] for x, shape in self._flags.items() if x not in inputs and not shape[1:]
        }
        if labels and (unknown := single.keys() - labels):
            raise CommandError(
                f'the model has no input or open size "{min(unknown)}"; its open sizes are '
                + ", ".join(sorted(labels))
            )
        return {name: size for name, size in single.items() if name in labels}

    def state_inputs(self, model: armnn.Model) -> dict[str, armnn.TensorInfo]:
        """Those of a model that was loaded with `--state`, if `-s` may give them a size."""
        return {name: x for name, x in self.declared[0].items() if name in model.state_pairs}

    @property
    def _flags(self) -> dict[str, tuple[int, ...]]:
        return dict(map(named_shape, self.model.input_shape or ()))

    def _shapes(self) -> dict[str, tuple[int | None, ...]]:
        """State has other sizes in every run, so with it the named sizes stay open."""
        named = {} if self.model.state else with_named_sizes(*self.declared, self.named_sizes)
        return named | {x: shape for x, shape in self._flags.items() if x not in self.named_sizes}

    def _state(self) -> dict[str, str] | str | None:
        if not (flags := self.model.state) or flags == ["auto"]:
            return "auto" if flags else None
        if odd := [flag for flag in flags if "=" not in flag]:
            raise CommandError(f'--state is "{odd[0]}"; write INPUT=OUTPUT, or auto by itself')
        return {name: output for name, _, output in (flag.partition("=") for flag in flags)}


def named_shape(flag: str) -> tuple[str, tuple[int, ...]]:
    if not (match := re.fullmatch(r"(.+)=(\d+(?:[,x]\d+)*)", flag, re.DOTALL)):
        raise CommandError(
            f'--input-shape is "{flag}"; write NAME=1,3,48,320 for an input, or NAME=128 for an '
            "open size, with a name that `inspect` shows"
        )
    return match[1], tuple(map(int, re.split("[,x]", match[2])))


def _settings(flags: Iterable[str]) -> dict[str, dict[str, Any]]:
    settings: dict[str, dict[str, Any]] = defaultdict(dict)
    for flag in flags:
        if not (match := re.fullmatch(r"([^=]+)\.([^.=]+)=(.*)", flag)):
            raise CommandError(f'--backend-option is "{flag}"; write ID.NAME=VALUE')
        backend, name, text = match.groups()
        try:
            settings[backend][name] = json.loads(text)
        except ValueError:
            settings[backend][name] = text
    return dict(settings)
