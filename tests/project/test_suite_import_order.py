import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import xbackend as xb

SUITES = Path(__file__).parents[2] / "suites"
PACKAGE = SUITES / "xbackend_suites"
# Each may import only those before it.
ORDER = [
    "_model",
    "_checks",
    "_ops",
    "_generators",
    "_cases",
    "_causes",
    "_search",
    "_results",
    "_audit",
    "_runner",
    "_repro",
    "_bench",
    "_report",
    "_cli",
]


def nodes(folder):
    for path in sorted(folder.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            yield path.relative_to(SUITES), node


def imported_names(folder):
    """Each file with the full name of each thing that it imports, inside functions too."""
    for path, node in nodes(folder):
        if isinstance(node, ast.Import):
            yield from ((path, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), ".".join(path.parent.parts))
            yield from ((path, f"{module}.{alias.name}") for alias in node.names)


def test_the_top_has_only_the_listed_subpackages_and_the_public_names():
    found = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}
    assert found == {*ORDER, "__init__.py", "_released_pickles.py"}


@pytest.mark.parametrize("subpackage", ORDER)
def test_a_subpackage_imports_only_those_before_it(subpackage):
    allowed = ORDER[: ORDER.index(subpackage) + 1]
    inside = [(str(p), name) for p, name in imported_names(PACKAGE / subpackage) if "xbackend_suites" in name]
    assert inside
    assert [
        (path, name) for path, name in inside if name.partition(".")[2].split(".")[0] not in allowed
    ] == []


def test_the_suite_uses_only_the_librarys_public_names():
    used = [(path, name[9:]) for path, name in imported_names(PACKAGE) if name.startswith("xbackend.")]
    attributes = [(path, node) for path, node in nodes(PACKAGE) if isinstance(node, ast.Attribute)]
    used += [(path, node.attr) for path, node in attributes if ast.unparse(node.value) in ("xb", "xbackend")]
    assert used
    assert [(str(path), name) for path, name in used if name not in xb.__all__] == []
    of_backends = [
        (str(path), node.attr)
        for path, node in attributes
        if ast.unparse(node.value).rpartition(".")[2] in ("b", "backend", "_backend", "raw")
    ]
    assert of_backends
    assert [(path, name) for path, name in of_backends if name.startswith("_")] == []
