import json
import runpy
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import xbackend as xb
from xbackend_suites._bench import linalg
from xbackend_suites._bench.factorizations import make_problem
from xbackend_suites._bench.in_worker import WrongResult
from xbackend_suites._cli.bench import app
from xbackend_suites._model.errors import UsageError
from xbackend_suites._results.bench_table import duration, load_table

SHAPES = {
    "qr": (9, 24, 16),
    "svd": (9, 24, 16),
    "eigh": (9, 16, 16),
    "eigvalsh": (48, 48),
    "svdvals": (48, 48),
}


def bench(*arguments):
    return CliRunner().invoke(app, ["linalg", *map(str, arguments)], catch_exceptions=False)


def solved(op):
    a, check = make_problem(op, SHAPES[op])
    options = {"svd": {"full_matrices": False}, "svdvals": {"compute_uv": False}}.get(op, {})
    result = getattr(np.linalg, op.removesuffix("vals"))(a, **options)
    return list(result) if isinstance(result, tuple) else [result], check


@pytest.mark.parametrize("op", SHAPES)
@pytest.mark.parametrize("fault", [0.01, np.nan])
def test_one_wrong_number_in_the_last_matrix_is_caught(op, fault):
    outputs, check = solved(op)
    check(outputs)
    for index in range(len(outputs)):
        spoiled = [output.copy() for output in outputs]
        spoiled[index].flat[-1] += fault
        with pytest.raises(WrongResult):
            check(spoiled)


@pytest.mark.parametrize("op", SHAPES)
def test_half_precision_cannot_win(op):
    outputs, check = solved(op)
    with pytest.raises(WrongResult):
        check([output.astype(np.float16).astype(np.float32) for output in outputs])


def test_a_right_product_of_the_wrong_factors_is_caught():
    (q, r), check = solved("qr")
    with pytest.raises(WrongResult, match="orthogonal"):
        check([q * 2, r / 2])
    with pytest.raises(WrongResult, match="triangular"):
        check([q[..., ::-1], r[..., ::-1, :]])
    (values, vectors), check = solved("eigh")
    with pytest.raises(WrongResult, match="ascend"):
        check([values[..., ::-1], vectors[..., ::-1]])


@pytest.mark.parametrize("op", SHAPES)
@pytest.mark.parametrize("copied", [False, True])
def test_every_backend_passes_the_checks(b, op, copied):
    measurement = linalg.prepare(b, linalg.Workload(op, SHAPES[op]), copied=copied)
    measurement.check(measurement.call())
    assert not measurement.host


def test_a_host_route_is_marked(monkeypatch):
    b = xb.get_backend("torch-cpu").with_ops(name="routed")
    monkeypatch.setattr(b, "route", lambda op, dtype: "host")
    assert linalg.prepare(b, linalg.Workload("qr", (4, 4))).host


def test_a_bad_kernel_costs_only_one_cell(tmp_path):
    backends = ["-b", "stand_in_kernels:metal", "-b", "stand_in_kernels:broken"]
    result = bench(*backends, "--quick", "--repeats", 1, "--out", tmp_path)
    (path,) = tmp_path.glob("bench-linalg*.json")
    table = load_table(path)
    metal, broken = ([row["cells"][index]["outcome"] for row in table["rows"]] for index in range(2))
    assert metal == ["ok"] * 8
    assert broken == ["wrong", "error", "error", "error", "ok", "ok", "crash", "timeout"]
    assert result.exit_code == 1
    assert "| workload | metal-linalg-torch | broken |" in result.stdout
    assert xb.get_backend("torch-cpu").version in result.stdout
    assert result.stdout == path.with_suffix(".md").read_text() + "\n"


def test_transfer_ab_gives_ratios(tmp_path):
    result = bench(
        "-b", "mlx-cpu", "--transfer-ab", "--quick", "--op", "eigh", "--repeats", 2, "--out", tmp_path
    )
    assert result.exit_code == 0
    (path,) = tmp_path.glob("*.json")
    in_place, copied = json.loads(path.read_text())["rows"][0]["cells"]
    assert "| mlx-cpu in place | mlx-cpu copied |" in result.stdout
    assert f"= {copied['seconds'] / in_place['seconds']:.2f}×" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--op", "lu"], "eigh"),
        (["--repeats", 0], "--repeats"),
        (["--time-limit", "nan"], "--time-limit"),
        (["-b", "trch"], "torch"),
    ],
)
def test_a_wrong_call(tmp_path, arguments, message):
    with pytest.raises(UsageError, match=message):
        bench(*arguments, "--out", tmp_path)


def test_the_metal_linalg_example(monkeypatch):
    import stand_in_kernels as kernels

    asked = []
    monkeypatch.setitem(sys.modules, "metal_linalg_torch", kernels)
    monkeypatch.setattr(xb, "get_backend", lambda name: asked.append(name) or kernels.base)
    b = runpy.run_path(str(kernels.EXAMPLE))["__getattr__"]("on_torch")
    assert asked == ["torch-mps"]
    x = b.asarray(np.eye(5, 3, dtype=np.float32))
    kernels.calls.clear()
    assert b.shape(b.svd(x)[0]) == b.shape(b.qr(x, mode="complete")[0]) == (5, 5)
    assert b.dtype(b.svdvals(b.astype(x, "float64"))) == "float64"
    assert kernels.calls == []
    assert b.shape(b.svd(x, full_matrices=False)[0]) == b.shape(b.qr(x)[0]) == (5, 3)
    assert kernels.calls == ["svd", "qr"]


def test_durations():
    times = (2.5e-7, 0.00099996, 0.0123, 61.0)
    assert list(map(duration, times)) == ["0.25 µs", "1.00 ms", "12.3 ms", "61.0 s"]
