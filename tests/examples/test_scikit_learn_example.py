"""In a process of its own, since SciPy reads its switch at import."""

import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import numpy as np, scikit_learn, xbackend as xb

shares, labels, accuracy = scikit_learn.classify_digits(np)
assert accuracy > 0.85
for name in ("torch-cpu", "mlx-cpu", "paddle-cpu"):
    b = xb.get_backend(name)
    ours = scikit_learn.classify_digits(b.array_api)
    assert b.is_tensor(ours[0].tensor) and b.is_tensor(ours[1].tensor)
    np.testing.assert_allclose(ours[0], shares, rtol=1e-4)
    np.testing.assert_array_equal(ours[1], labels)
scikit_learn.main(["mlx-cpu"])
"""


def test_pca_and_lda_give_numpys_results_on_every_backend():
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        cwd=Path(__file__).parents[2] / "examples",
        env={**os.environ, "SCIPY_ARRAY_API": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "30 components keep 95.9%" in done.stdout
