"""The package as users get it: outside the checkout, with one framework and its extra's requirements only."""

import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

CHECKOUT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet"]


def run(*command, cwd=None, exit_code=0):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=600)
    output = done.stdout + done.stderr
    assert done.returncode == exit_code, output
    assert "Traceback" not in output, output
    return output


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as one commit, so that what git ignores is missing here too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT
    ).splitlines():
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    git = [
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "commit.gpgsign=false",
    ]
    for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Snapshot"]):
        run(*git, *arguments, cwd=folder)
    return folder


def build_wheel(source, folder):
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, source)
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    return build_wheel(repository, tmp_path_factory.mktemp("dist"))


def required(distribution, extras, found):
    """The installed distributions that pip would bring in, by the metadata alone."""
    for requirement in map(Requirement, distribution.requires or []):
        marker, key = requirement.marker, (requirement.name, frozenset(requirement.extras))
        if key not in found and (not marker or any(marker.evaluate({"extra": e}) for e in ["", *extras])):
            found[key] = metadata.distribution(requirement.name)
            required(found[key], requirement.extras, found)
    return found.values()


def install(wheel, framework, folder):
    """A new environment. The requirements are linked from this one, which saves gigabytes of downloads."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    run(*PIP, "--python", folder / "bin/python", "install", "--no-deps", "--no-index", wheel)
    (ours,) = metadata.distributions(name="xbackend", path=[str(site)])
    for distribution in required(ours, ["suite", framework], {}):
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(distribution.locate_file(top))
    return folder / "bin/xbackend"


def test_the_wheel_holds_the_types_templates_and_licence(wheel, repository):
    names = set(zipfile.ZipFile(wheel).namelist())
    sources = [*(repository / "xbackend").rglob("*"), *(repository / "suites/xbackend_suites").rglob("*")]
    assert {
        str(path.relative_to(repository)).removeprefix("suites/") for path in sources if path.is_file()
    } <= names
    assert {"xbackend/py.typed", "xbackend_suites/py.typed"} <= names
    assert any(name.endswith("/LICENSE") for name in names)


@pytest.mark.parametrize(
    ("source", "framework", "absent"),
    [("wheel", "torch", "mlx"), ("wheel", "paddle", "torch"), ("git", "mlx", "paddle")],
)
def test_the_commands_work_with_one_framework(source, framework, absent, wheel, repository, tmp_path):
    if source == "git":
        wheel = build_wheel(f"git+{repository.as_uri()}", tmp_path)
    command = install(wheel, framework, tmp_path / "env")

    findings = {line.split()[0]: line for line in run(command, "doctor", cwd=tmp_path).splitlines() if line}
    assert findings[f"{framework}-cpu"].split()[1] == "works"
    assert "pip install" in findings[f"{absent}-cpu"]
    # An absent framework is exit 2, and doesn't keep the other from running.
    output = run(
        command, "run", "-b", absent, "-b", f"{framework}-cpu", "--op", "eye", cwd=tmp_path, exit_code=2
    )
    assert "pip install" in output
    assert "OK: nothing is wrong" in output
    run(command, "matrix", "results", "--out", "site", cwd=tmp_path)
    for page in ("matrix.md", "matrix.json", "index.html"):
        assert f"{framework}-cpu" in (tmp_path / "site" / page).read_text()
