"""Scripts from `xbackend repro`, run as a maintainer of the framework would run them."""

import ast
import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from runner_helpers import finish, start, xbackend

from xbackend_suites import Case
from xbackend_suites._model.concrete import ConcreteCall
from xbackend_suites._search import literals
from xbackend_suites._search.shrink import shrink


def repro(folder, backend, case_id, *options):
    process = start(folder, "repro", "-b", backend, case_id, *options, stderr=subprocess.DEVNULL)
    code, script = finish(process)
    assert code == 0, script
    imports = [node for node in ast.walk(ast.parse(script)) if isinstance(node, ast.Import | ast.ImportFrom)]
    packages = {getattr(node, "module", node.names[0].name).partition(".")[0] for node in imports}
    assert packages - sys.stdlib_module_names == {"numpy", backend.partition("-")[0]}
    assert len(script.splitlines()) <= 45, script
    assert not re.search(
        r"xbackend|\._C\.|assign\(|contiguous\(|view_as|stop_gradient\(|allow_unused", script
    )
    return script


def run(script):
    return subprocess.run([sys.executable, "-"], input=script, capture_output=True, text=True, timeout=600)


@pytest.mark.parametrize(
    ("backend", "case_id", "call", "symptom"),
    [
        ("paddle-cpu", "eigh/gradient/float32/batch-of-eigenvalues", "paddle.grad(", "AssertionError"),
        ("torch-cpu", "embedding/gradient/bfloat16/one-id-2048-times", "autograd.grad(", "AssertionError"),
        ("mlx-cpu", "optimizer_step/correctness/float16/adam-squares-underflow", "Adam(", "AssertionError"),
        ("mlx-cpu", "cholesky/correctness/float32/indefinite", "mx.linalg.cholesky(", "expected an error"),
        ("mlx-cpu", "floor_divide/correctness/float32/compiled", "mx.compile(", "AssertionError"),
        ("mlx-cpu", "qr/gradient/float32/tall", "mx.vjp(", "Not implemented"),
    ],
)
def test_a_script_shows_a_real_fault(tmp_path, backend, case_id, call, symptom):
    script = repro(tmp_path, backend, case_id)
    done = run(script)
    assert call in script
    assert done.returncode == 1
    assert symptom in done.stderr


def test_a_script_exits_0_once_the_fault_is_mended(tmp_path):
    script = repro(tmp_path, "mlx-cpu", "softmax/correctness/bfloat16/4096-zeros")
    assert script.partition("\n\n")[2].startswith("mx.set_default_device(mx.cpu)")
    mended = "import functools, mlx.core as mx; mx.softmax = functools.partial(mx.softmax, precise=True)\n"
    assert "4096," not in script, "a shorter row fails too"
    assert run(script).returncode == 1
    assert run(mended + script).returncode == 0


def test_shrinking_keeps_a_fault_gross(tmp_path):
    script = repro(tmp_path, "paddle-cpu", "layer_norm/gradient/float32/only-input-0")
    got, expected = map(float, re.search(r"is (\S+), expected (\S+);", script).groups())
    assert script.startswith("# The gradient of layer_norm's input is wrong where its weight is frozen.")
    assert abs(got - expected) > 0.1


def test_a_short_formula_stands_for_the_expected_value(tmp_path):
    script = repro(tmp_path, "mlx-cpu", "cumulative_sum/correctness/bfloat16/long-n")
    mended = "import mlx.core as mx; f = mx.cumsum; mx.cumsum = lambda x, *a: f(x.astype(mx.float32), *a)\n"
    assert re.search(r"^expected = np\.cumsum\(", script, re.MULTILINE)
    assert (run(script).returncode, run(mended + script).returncode) == (1, 0)


def test_a_script_for_factors_judges_their_product(tmp_path):
    script = repro(tmp_path, "mlx-cpu", "qr/correctness/float32/tall")
    broken = (
        "import mlx.core as mx; qr = mx.linalg.qr\n"
        "mx.linalg.qr = lambda *args, **kwargs: [1.001 * x for x in qr(*args, **kwargs)]\n"
    )
    assert " @ " in script
    assert run(script).returncode == 0
    assert "AssertionError" in run(broken + script).stderr


def test_a_script_shows_dependence_on_the_batch(tmp_path):
    script = repro(
        tmp_path, "mlx-cpu", "rescaled/invariance/float32/own", "--cases", "misbehaving:batch_dependent"
    )
    done = run(script)
    assert done.returncode == 1
    assert "elements differ" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="a fault of the LAPACK that MLX has on Linux")
def test_a_script_exits_1_where_the_framework_exits_0(tmp_path):
    script = repro(
        tmp_path, "mlx-cpu", "svd/correctness/float32/own", "--cases=misbehaving:svd_of_inf", "--shrink=0"
    )
    done = run(script)
    assert done.returncode == 1
    assert "crashed or hung: status 0" in done.stderr
    assert run(script.replace("np.inf", "1.0")).returncode == 0


def test_a_script_leaves_out_what_the_adapter_asks_for_itself(tmp_path):
    """This case waits for its result, and so asks whether a transform is running."""
    script = repro(tmp_path, "mlx-cpu", "exp/correctness/float32/repeated")
    assert "async_eval" not in script
    assert run(script).returncode == 0


@pytest.mark.parametrize(
    ("case_id", "hint"),
    [
        ("qr/gradient/float32/tal", "Nearest: qr/gradient/float32/tall"),
        ("finfo/correctness/float32/plain", "no script"),
    ],
)
def test_without_a_script_the_command_says_why(tmp_path, case_id, hint):
    code, output = xbackend(tmp_path, "repro", "-b", "mlx-cpu", case_id)
    assert code == 2
    assert hint in output


def test_shrinking_keeps_only_the_element_that_matters():
    values = np.arange(60.0).reshape(3, 4, 5) + 0.123
    case = Case("add", [values, Case.input((3, 4, 5), view="transposed")])

    def still_fails(call):
        x, y = (operand.array for operand in ConcreteCall.draw(call).operands)
        return x.shape == y.shape and (x.round() == 37).any()

    x, y = ConcreteCall.draw(shrink(case, 0, still_fails, seconds=600)).operands
    assert (x.array.tolist(), y.source.view) == ([37], None)


def _with_inf(array):
    array[3, 4] = np.inf
    return array


@pytest.mark.parametrize(
    "array",
    [
        np.array([np.nan, -np.inf, -0.0, 1e-45, 0.1], np.float32),
        np.array([0.1, 3e38], ml_dtypes.bfloat16),
        np.array([complex(-0.0, np.inf), 0.1 + 2j], np.complex64),
        np.array([-(2**63), 2**63 - 1]),
        np.array(True),
        np.zeros((3, 0), np.int8),
        np.full((9, 9), -0.0),
        _with_inf(np.random.RandomState(1).standard_normal((40, 40)).astype(np.float16)),
        np.random.default_rng(0).standard_normal((9, 9)),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_an_array_is_written_to_the_bit(array):
    code, changes = literals.array_source(array, {})
    scope = {}
    exec(
        "\n".join(["import base64, zlib, numpy as np", f"a = {code}", *[f"a{change}" for change in changes]]),
        scope,
    )
    assert scope["a"].shape == array.shape
    assert scope["a"].astype(array.dtype).tobytes() == array.tobytes()
    assert len(code) < 1200
