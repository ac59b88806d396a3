from dataclasses import replace

import pytest
from typer.testing import CliRunner

import xbackend as xb
from xbackend_suites._bench import overhead
from xbackend_suites._bench.in_worker import WrongResult
from xbackend_suites._cli.bench import app

(CONFIG,) = overhead.QUICK_CONFIGS


@pytest.mark.parametrize("bare", [True, False])
@pytest.mark.parametrize("op", overhead.OPS)
def test_both_sides_compute_the_op(b, op, bare):
    measurement = overhead.prepare_op(b, op, bare=bare)
    measurement.check(measurement.call())
    with pytest.raises(WrongResult):
        measurement.check(b.negative(measurement.call()))


def test_the_bare_step_and_the_librarys_train_alike(b):
    measurement = overhead.prepare_step(b, CONFIG, bare=False)
    loss = measurement.call()
    assert float(b.to_numpy(loss)) == pytest.approx(5.545, abs=0.2)  # log(256): a guess among 256 tokens
    measurement.check(loss)


def test_a_step_that_does_less_gets_no_time(monkeypatch):
    adam_w = xb.AdamW
    monkeypatch.setattr(xb, "AdamW", lambda **options: replace(adam_w(**options), lr=0.0))
    measurement = overhead.prepare_step(xb.get_backend("torch-cpu"), CONFIG, bare=False)
    with pytest.raises(WrongResult, match="train alike"):
        measurement.check(measurement.call())


def test_the_command(tmp_path):
    arguments = ["overhead", "-b", "paddle-cpu", "--quick", "--repeats", "2", "--out", str(tmp_path)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0
    rows = [line for line in result.stdout.splitlines() if line.startswith("| paddle-cpu: ")]
    assert len(rows) == 6
    assert all(" = " in row for row in rows)
