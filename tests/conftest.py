import os

import pytest

# Each compiled MLX function would cost a run of the C++ compiler.
os.environ.setdefault("MLX_DISABLE_COMPILE", "1")

import xbackend as xb

BACKENDS = ("torch-cpu", "mlx-cpu", "paddle-cpu")


@pytest.fixture(params=BACKENDS)
def b(request):
    return xb.get_backend(request.param)
