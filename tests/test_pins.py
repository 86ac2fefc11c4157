"""A distribution that uses another's private names works only with that very version."""

import ast
import importlib
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.support.models import ROOT

PROJECTS = {
    path.parent: tomllib.loads(path.read_text())
    for path in (ROOT / "pyproject.toml", *sorted(ROOT.glob("plugins/*/pyproject.toml")))
}
PACKAGES = {
    x["tool"]["hatch"]["build"]["only-include"][0]: folder for folder, x in PROJECTS.items()
}
MODULES = ("armnn_core", "armnn_core.layers", "armnn_core.backend", "armnn_tools.conformance")
PROTOCOL = ("armnn_core.compiler.parsing", "armnn_onnx.protocol", "armnn_tflite.protocol")
SHARED = ("armnn_core.compiler.parsing.operators", "armnn_core.formulas", "armnn_core.store")


def imports(folder, without=None):
    """Each absolute import, as a module and the names taken from it."""
    for path in (x for x in folder.rglob("*.py") if x.parent.name != without):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((alias.name, set()) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module, {alias.name for alias in node.names}


def is_public(module, names):
    return module in MODULES and names <= set(importlib.import_module(module).__all__)


@pytest.mark.parametrize("package", PACKAGES)
def test_private_names_come_only_through_the_parser_protocol(package):
    """But `armnn export` is a part of both the compiler and CpuAcc."""
    is_backend = package in ("armnn_ref", "armnn_neon", "armnn_cl")
    for module, names in imports(PACKAGES[package] / package, without="export"):
        if module.partition(".")[0] in PACKAGES.keys() - {package} and not is_public(module, names):
            is_plugin_function = names == {"BackendFactory"}
            is_protocol = module in PROTOCOL or module.startswith(SHARED)
            assert not is_backend and (is_protocol or is_plugin_function), (module, names)


@pytest.mark.parametrize("package", PACKAGES)
def test_private_names_come_with_an_exact_pin(package):
    project = PROJECTS[PACKAGES[package]]["project"]
    declared = sum(project.get("optional-dependencies", {}).values(), project["dependencies"])
    specifiers = {x.name: x.specifier for x in map(Requirement, declared)}
    for module, names in imports(PACKAGES[package] / package):
        owner = module.partition(".")[0]
        if owner != package and owner in PACKAGES:
            other = PROJECTS[PACKAGES[owner]]["project"]
            assert other["version"] in specifiers[other["name"]]
            if not is_public(module, names):
                assert specifiers[other["name"]] == f"=={other['version']}", (module, names)


def test_the_bundle_names_every_distribution_by_its_path():
    bundle = tomllib.loads((ROOT / "bundle" / "pyproject.toml").read_text())["project"]
    extras = (x for extra in bundle["optional-dependencies"].values() for x in extra)
    assert {*bundle["dependencies"], *extras} == {
        f"{x['project']['name']} @ {{root:parent:uri}}{folder.as_uri().removeprefix(ROOT.as_uri())}"
        for folder, x in PROJECTS.items()
    }
