import shutil
import subprocess
import sys
from pathlib import Path


def make(folder, *arguments):
    shutil.copy(Path(__file__).parents[2] / "Makefile", folder)
    return subprocess.run(["make", "--silent", *arguments], cwd=folder, capture_output=True, text=True)


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def test_python_3_14_is_refused_with_the_cure(tmp_path):
    pretend = (
        "import sys; sys.version_info = 3, 14; exec(sys.argv[2]) if sys.argv[1] == '-c' else print('3.14.0')"
    )
    python = script(tmp_path / "python", f'#!/bin/sh\nexec "{sys.executable}" -c "{pretend}" "$@"\n')
    done = make(tmp_path, "matrix", f"PYTHON={python}")
    assert done.returncode and not (tmp_path / ".venv").exists()
    assert "is 3.14.0" in done.stderr and "brew install python@3.13" in done.stderr


def test_a_red_run_says_where_the_matrix_is_and_still_fails(tmp_path):
    script(tmp_path / ".venv/bin/tox", "#!/bin/sh\nmkdir results; touch results/matrix.md; exit 1\n")
    done = make(tmp_path, "matrix")
    assert done.returncode and "The matrix is in results/matrix.md" in done.stdout
