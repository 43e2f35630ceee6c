"""A folder is a concept, and imports only the folders before it."""

import ast
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ORDER = {
    "tonic_esimagenet": [
        "_support", "odg", "transforms", "pictures", "storage", "prepare", "datasets", "analysis",
        "plots", "commands", "__init__", "__main__",
    ],
    "snn_models": [
        "errors", "functional", "fused", "layers", "networks", "analysis", "training", "export",
        "commands", "__init__", "__main__",
    ],
}  # fmt: skip
PUBLIC = {f"tonic_esimagenet{part}" for part in ("", ".analysis", ".plots", ".commands")}


def imports(package):
    """The file, its folder, and the full name of each thing that it imports."""
    for path in sorted((ROOT / package).rglob("*.py")):
        parts = path.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path, parts[1], alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                yield from ((path, parts[1], f"{module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("package", ORDER)
def test_there_are_no_loose_modules(package):
    found = {path.relative_to(ROOT).parts[1] for path in (ROOT / package).rglob("*.py")}
    assert {name.removesuffix(".py") for name in found} == set(ORDER[package])


@pytest.mark.parametrize("package", ORDER)
def test_imports_run_one_way(package):
    order = ORDER[package]
    for path, folder, name in imports(package):
        top, inner, *_ = *name.split("."), "__init__"
        if top == package:
            assert inner in order[: order.index(folder) + 1], f"{path} imports {name}"


def test_the_data_package_needs_no_torch():
    for path, _, name in imports("tonic_esimagenet"):
        assert name.split(".")[0] not in ("torch", "snntorch", "snn_models"), path


def test_the_model_package_uses_the_data_packages_public_names_alone():
    for path, folder, name in imports("snn_models"):
        if name.startswith("tonic_esimagenet"):
            module, _, attribute = name.rpartition(".")
            assert folder in ("training", "export", "commands"), f"{path} imports {name}"
            assert module in PUBLIC, f"{path} imports {name}"
            assert attribute in import_module(module).__all__, f"{path} imports {name}"
