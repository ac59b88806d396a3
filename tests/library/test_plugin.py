"""A fourth framework, installed from another package."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from library_helpers import run_python
from xbackend_numpy import NumpyBackend

import xbackend as xb
from xbackend._core.op import DECLARED
from xbackend.repairs import Repair, composed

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


def test_route_says_missing_for_just_the_ops_that_refuse():
    b, routes = NumpyBackend(), {}
    for name in xb.OPS:
        example = DECLARED[name].example
        if example is not None and "float32" in DECLARED[name].domain.dtypes:
            args, keywords = example.arguments(b, "float32")
            routes[name] = b.route(name, "float32")
            if routes[name] == "missing":
                with pytest.raises(xb.Unsupported):
                    getattr(b, name)(*args, **keywords)
            else:
                getattr(b, name)(*args, **keywords)
    assert [routes[name] for name in ("sin", "gelu", "backward", "silu")] == [*["missing"] * 3, "composed"]
    assert "numpy-cpu has no _erf" in b.explain("gelu", "float32")


def test_it_can_add_a_repair():
    class Repaired(NumpyBackend):
        def square(self, x):
            return np.abs(x)

        def repairs(self):
            return [
                Repair("square", composed, fault="gives |x|"),
                Repair("log", lambda site, x: site.inner(x) + 1, "float64", fault="one short"),
            ]

    b = Repaired()
    x = b.asarray([-3.0])
    assert (b.square(x), b.raw.square(x), b.route("square", "float32")) == (9, 3, "composed")
    assert [b.log(b.ones(1, dtype=dtype)) for dtype in ("float32", "float64")] == [0, 1]
    assert "fault: gives |x|" in b.explain("square", "float32")


def test_it_can_map_a_refusal():
    class Refusing(NumpyBackend):
        def exp(self, x):
            raise RuntimeError("no kernel")

        def error_class(self, error):
            return xb.Unsupported if "no kernel" in str(error) else None

    for b in (Refusing(), Refusing().raw):
        with pytest.raises(xb.Unsupported, match=r"^exp.*no kernel"):
            b.exp(b.asarray([1.0]))


def test_the_manual_lists_what_has_no_body():
    page = (PACKAGE.parents[1] / "docs/plug-ins.md").read_text(encoding="utf-8")
    section = page.partition("## The ops to define")[2].partition("\n## ")[0]
    partial = [name for name, op in DECLARED.items() if op.body_dtypes != op.domain.dtypes]
    assert len(partial) > 30
    assert [name for name in partial if f"`{name}" not in section] == []
