import pytest
from typer.testing import CliRunner

import xbackend as xb
from xbackend_suites._bench import ops
from xbackend_suites._bench.in_worker import WrongResult
from xbackend_suites._bench.op_calls import model_call, timed_ops
from xbackend_suites._cli.bench import app


def run_and_check(b, op, gradient):
    measurement = ops.prepare(b, op, "float32", gradient=gradient, quick=True, native=False)
    measurement.check(measurement.call())


def test_every_op_has_a_call_that_the_judge_passes():
    assert len(timed_ops()) > 150
    for op in timed_ops():
        run_and_check(
            xb.get_backend("torch-cpu"), op, model_call(op, "float32", quick=True).spec.differentiable
        )


def test_a_wrong_gradient_gets_no_time():
    b = xb.get_backend("torch-cpu").with_ops(silu=lambda x: x * x.sigmoid().detach())
    run_and_check(b, "silu", gradient=False)
    with pytest.raises(WrongResult, match="gradient"):
        run_and_check(b, "silu", gradient=True)


def test_the_command(tmp_path):
    options = "-b mlx-cpu --quick --repeats 1 --dtype float32 --op top_k --op argmax"
    result = CliRunner().invoke(app, ["ops", *options.split(), "--out", str(tmp_path)])
    assert result.exit_code == 0
    assert "| mlx-cpu, float32: top_k, gradient | unsupported | " in result.stdout
    assert "1 of 3 rows have both times" in result.stdout
