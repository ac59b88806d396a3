"""The harness's order of work, with a worker whose answers, and so whose times, are made up."""

import pytest

from xbackend_suites._bench import harness, in_worker
from xbackend_suites._runner.worker import NoAnswer


@pytest.fixture
def measure(monkeypatch):
    def measure(times, specs, repeats):
        """`times` has, for each cell, what its calls take in turn. None stands for a crash."""
        log, clocks = [], [iter(seconds) for seconds in times]

        class Scripted:
            def __init__(self, *setup, defaults):
                pass

            def call(self, function, step=None, cell=None, *arguments, limit=None):
                if function is not in_worker.catching_failure:
                    return None
                log.append((step.__name__, cell))
                if step in (in_worker.prepare, in_worker.check):
                    return False
                if (seconds := next(clocks[cell])) is None:
                    raise NoAnswer("crash", "gone")
                return seconds

        monkeypatch.setattr(harness, "Worker", Scripted)
        monkeypatch.setattr(harness, "SETTLE_SECONDS", 0)
        row = harness.Row("row", [harness.Job(spec, None) for spec in specs])
        bench = harness.Bench(specs, repeats=repeats, time_limit=60)
        table = bench.measure("name", "title", [harness.Column(spec) for spec in specs], [row])
        return [(cell["seconds"], cell["repeats"]) for cell in table["rows"][0]["cells"]], log

    return measure


def test_columns_alternate_after_their_checks_and_the_best_is_kept(measure):
    cells, log = measure([[1.0, 3.0, 2.0, 4.0], [5.0, 1.5, 1.2, 1.1]], ["a", "b"], repeats=3)
    assert cells == [(2.0, 3), (1.1, 3)]
    assert log[:6] == [(step, cell) for cell in (0, 1) for step in ("prepare", "first_call", "check")]
    assert log[6:] == [("sample", cell) for cell in (1, 0, 0, 1, 1, 0)]


def test_slow_cells_repeat_less(measure):
    cells, _ = measure([[45.0], [9.0, 8.0], [5.0] * 4], ["a", "b", "c"], repeats=5)
    assert cells == [(45.0, 0), (8.0, 1), (5.0, 3)]


def test_a_crash_spares_the_cell_that_shared_its_process(measure):
    cells, log = measure([[1.0, 1.0, 2.0], [None]], ["a", "a"], repeats=1)
    assert cells == [(2.0, 1), (None, 0)]
    assert log.count(("check", 0)) == 2
