import json

import pytest
from typer.testing import CliRunner

import xbackend as xb
from xbackend_suites._bench import model
from xbackend_suites._bench.in_worker import WrongResult
from xbackend_suites._cli.bench import app
from xbackend_suites._model.errors import UsageError
from xbackend_suites._results.bench_table import load_table

WORKS = model.works("cpu", ["float32"], quick=True)
each_work = pytest.mark.parametrize("work", WORKS, ids=lambda work: work.stage)


@each_work
def test_the_bare_model_and_the_librarys_agree(b, work):
    measurement = model.prepare(b, work, "xbackend")
    measurement.check(measurement.call())


@each_work
def test_a_model_without_positions_gets_no_time(work):
    b = xb.get_backend("torch-cpu").with_ops(rope=lambda x, *_: x)
    measurement = model.prepare(b, work, "xbackend")
    with pytest.raises(WrongResult, match="away from the native"):
        measurement.check(measurement.call())


def test_a_dtype_that_the_framework_lacks_has_no_bare_time():
    with pytest.raises(xb.Unsupported, match="no bfloat16"):
        model.prepare(xb.get_backend("paddle-cpu"), WORKS[0]._replace(dtype="bfloat16"), "native")


def test_the_command(tmp_path):
    options = "-b mlx-cpu --quick --repeats 1 --dtype bfloat16 --mode invariant --mode block"
    result = CliRunner().invoke(app, ["model", *options.split(), "--out", str(tmp_path)])
    assert result.exit_code == 0
    (path,) = tmp_path.glob("*.json")
    table = load_table(path)
    assert table["rows"] == json.loads(path.read_text())["rows"]
    assert [column["baseline"] for column in table["columns"]] == [None, 0, 1, 0]
    assert [cell["bytes"] > 0 for row in table["rows"] for cell in row["cells"]] == [True] * 12


@pytest.mark.parametrize(
    ("dtypes", "modes", "cure"), [(["bf16"], None, "bfloat16"), (None, ["invarient"], "invariant")]
)
def test_a_wrong_option_is_named(dtypes, modes, cure):
    with pytest.raises(UsageError, match=f"did you mean.*{cure}"):
        model.measure(["torch-cpu"], dtypes, modes, quick=True, repeats=1, time_limit=1)
