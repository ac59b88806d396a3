"""Starting the real command, and reading what it leaves."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

# MLX starts fastest, and every test here starts at least three processes.
BACKEND = "mlx-cpu"
_PYTHONPATH = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))


def start(folder, *arguments, env=None, stderr=subprocess.STDOUT, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "xbackend", *map(str, arguments)],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": _PYTHONPATH, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
        **options,
    )


def finish(process):
    try:
        output, _ = process.communicate(timeout=600)
    finally:
        process.kill()
    assert "Traceback" not in output, output
    return process.returncode, output


def xbackend(folder, *arguments, env=None):
    """The exit code and the output."""
    return finish(start(folder, *arguments, env=env))


def run_user_cases(cases, backend=BACKEND):
    """The arguments that run one of misbehaving.py's lists."""
    return "run", "-b", backend, "--cases", f"misbehaving:{cases}"


def result_file(folder):
    (path,) = (folder / "results").glob("*.jsonl")
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def cases_by_name(folder):
    lines = read_lines(result_file(folder))
    return {line["id"].rpartition("/")[2]: line for line in lines if line["type"] == "case"}


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
