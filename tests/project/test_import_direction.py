import ast
from pathlib import Path

ROOT = Path(__file__).parents[2]
LIBRARY, SUITE = ROOT / "xbackend", ROOT / "suites/xbackend_suites"


def imports(package):
    """Each file of `package` with each module that it imports by its absolute name."""
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path.relative_to(package).as_posix(), alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield path.relative_to(package).as_posix(), node.module


def test_only_the_entry_point_imports_the_suite():
    assert {path for path, module in imports(LIBRARY) if module.startswith("xbackend_suites")} == {
        "__main__.py"
    }


def test_the_suite_uses_only_the_public_library():
    assert [found for found in imports(SUITE) if found[1].startswith("xbackend.")] == []


def test_a_framework_is_imported_only_by_its_adapter_and_its_bare_benchmark():
    for framework in ("torch", "mlx", "paddle"):
        for package, home in ((LIBRARY, f"adapters/_{framework}/"), (SUITE, f"_bench/bare/{framework}")):
            users = {path for path, module in imports(package) if module.partition(".")[0] == framework}
            assert [path for path in users if not path.startswith(home)] == []


# Each part of the library may import those before it.
LIBRARY_ORDER = [
    ("_core",),
    ("_algorithms",),
    ("_transforms",),
    ("_ops",),
    ("_modes",),
    ("_intercept",),
    ("_array_api",),
    ("_backend", "_registry"),
    ("adapters",),
    ("repairs", "_released_paths", "__init__", "__main__"),
]


def library_imports():
    """Each module of the library with each one that it imports at run time, as tuples of names."""
    for path in LIBRARY.rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        tree.body = [x for x in tree.body if not ast.unparse(x).startswith("if TYPE_CHECKING")]
        here = ("xbackend", *path.relative_to(LIBRARY).with_suffix("").parts)
        for node in ast.walk(tree):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                level, module = getattr(node, "level", 0), getattr(node, "module", None)
                base = (*(here[:-level] if level else ()), *(module.split(".") if module else ()))
                for alias in node.names:
                    package, *inside = (*base, *alias.name.split("."))
                    if package == "xbackend":
                        yield here[1:], tuple(inside) or ("__init__",)


def test_the_librarys_parts_import_in_one_order():
    rank = {part: at for at, parts in enumerate(LIBRARY_ORDER) for part in parts}
    found = list(library_imports())
    assert len(found) > 500
    assert [pair for pair in found if rank[pair[0][0]] < rank.get(pair[1][0], len(rank))] == []


def test_an_adapter_imports_no_other_and_its_spellings_no_repair():
    within = [(by[1:], what[1:]) for by, what in library_imports() if by[0] == what[0] == "adapters"]
    assert [(by, what) for by, what in within if what[0] not in (by[0], "_shared")] == []
    assert [
        (by, what) for by, what in within if by[1] == "native" and what[1] in ("repairs", "remedies")
    ] == []
