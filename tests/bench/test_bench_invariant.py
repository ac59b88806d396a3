import json

import pytest

import xbackend as xb
from xbackend_suites._bench import invariant
from xbackend_suites._bench.in_worker import WrongResult
from xbackend_suites._bench.memory import peak_bytes
from xbackend_suites._cli import bench
from xbackend_suites._results.bench_table import load_table


def test_the_table_has_both_modes_and_their_memory(tmp_path):
    bench.invariant(["mlx-cpu"], quick=True, repeats=1, out=tmp_path)
    (path,) = tmp_path.glob("bench-invariant*.json")
    rows = load_table(path)["rows"]
    assert [row["label"].partition(",")[0] for row in rows] == [
        *["mlx-cpu+invariant"] * 3,
        "mlx-cpu+reproducible",
    ]
    assert {cell["outcome"] for row in rows for cell in row["cells"]} == {"ok"}
    memory = json.loads(path.read_text())["memory"]
    assert len(memory) == 4 and all(0 <= entry["extra"] < 10 for entry in memory)


def test_a_wrong_or_batch_dependent_product_gets_no_time():
    b, work = xb.get_backend("torch-cpu"), invariant.Work("invariant", "float32", (8, 64, 8))
    measurement = invariant.prepare(b, work, bare=False)
    right = measurement.call()
    measurement.check(right)
    with pytest.raises(WrongResult, match="float64"):
        measurement.check(right * 1.001)
    with pytest.raises(WrongResult, match="other bits alone"):
        measurement.check(b.nextafter(right, 2 * right))


def test_a_temporary_shows_in_the_peak(b):
    column = b.normal((4096, 1), seed=0)
    peak = peak_bytes(b, lambda: b.sum(b.multiply(column, b.matrix_transpose(column))))
    if peak is None:
        pytest.skip("this system doesn't tell a process its peak memory")
    assert 0.9 < peak / (4 * 4096**2) < 4
