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
