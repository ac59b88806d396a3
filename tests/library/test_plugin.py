"""A fourth framework, installed from another package."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from library_helpers import run_python

PACKAGE = Path(__file__).parents[2] / "examples" / "numpy_plugin"


@pytest.fixture(scope="module")
def with_plugin(tmp_path_factory):
    """An environment in which the package is installed."""
    target = tmp_path_factory.mktemp("site")
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, PACKAGE], check=True)
    return {**os.environ, "PYTHONPATH": str(target)}


def test_it_is_found_and_inherits_the_composed_ops(with_plugin, tmp_path):
    code = """
import pickle, sys
import numpy as np, pytest
import xbackend as xb

sys.modules.update(dict.fromkeys(["torch", "mlx", "paddle"]))
assert xb.available_backends() == ["numpy-cpu"]
b = xb.get_backend("numpy")
x = b.asarray([[0.0, np.log(3).item()]])
assert type(x) is np.ndarray and xb.backend_of(x) is b and pickle.loads(pickle.dumps(b)) is b
assert [b.route(op, "float32") for op in ("exp", "softmax", "floor")] == ["native", "composed", "missing"]
np.testing.assert_allclose(b.softmax(x), [[0.25, 0.75]], rtol=1e-6)
np.testing.assert_allclose(b.optimizer_step(xb.Adam(0.5), b.ones(2), b.ones(2))[0], 0.5, rtol=1e-6)
assert b.dtype(b.add(b.arange(2), 0.5)) == "float32"
b.save("saved", {"x": x})
assert np.array_equal(b.load("saved")["x"], x)
pytest.raises(ValueError, b.add, b.ones(2), b.ones(3)).match(r"add.float32 .2,")
pytest.raises(xb.Unsupported, b.floor, x).match("numpy-cpu has no floor")
pytest.raises(xb.Unsupported, b.backward, b.sum, x).match("no automatic differentiation")
pytest.raises(xb.Unsupported, b.raw.softmax, x)
"""
    run_python(code, env=with_plugin, cwd=tmp_path)


def test_the_suite_runs_on_it(with_plugin, tmp_path):
    selection = ["--op", "exp", "--op", "softmax", "--dtype", "float32", "--check", "correctness"]
    command = [sys.executable, "-m", "xbackend", "run", "-b", "numpy", *selection]
    subprocess.run(command, env=with_plugin, cwd=tmp_path, check=True)
    (results,) = (tmp_path / "results").iterdir()
    header, *cases, _ = map(json.loads, results.read_text().splitlines())
    assert header["backend"] == "numpy-cpu"
    assert {(case["op"], case["route"], case["status"], case["adapter_status"]) for case in cases} == {
        ("exp", "native", "pass", "pass"),
        ("softmax", "composed", "unsupported", "pass"),
    }
