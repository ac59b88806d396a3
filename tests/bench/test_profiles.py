"""The tools that say where a benchmark's time goes."""

import importlib
import re
from pathlib import Path

import pytest


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tools")
    return importlib.import_module


def test_a_profile_counts_the_products_that_a_call_makes(b, tool):
    x = b.ones((512, 512))
    counts = tool("kernel_profile").profile_of(b, lambda: b.matmul(b.matmul(x, x), x)).counts
    assert counts[{"torch": "mm", "mlx": "Matmul", "paddle": "matmul"}[b.framework]] == 2


def test_a_models_profile_names_its_cell(tool, capsys):
    tool("model_profile").main(["torch-cpu", "float32", "prefill", "invariant", "--quick"])
    title, profile = capsys.readouterr().out.splitlines()
    assert title == "torch-cpu, float32: prefill, width 32, 2×8 tokens, invariant"
    assert re.fullmatch(r"\d+ kernels of 10 µs or more: .+ \d+%", profile)


def test_a_model_on_mlx_is_refused(tool, capsys):
    with pytest.raises(SystemExit):
        tool("model_profile").main(["mlx-cpu", "float32", "prefill", "native"])
    assert "not mlx-cpu" in capsys.readouterr().err
