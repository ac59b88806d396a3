import os
import sys

import pytest

# Each compiled MLX function would cost a run of the C++ compiler.
os.environ.setdefault("MLX_DISABLE_COMPILE", "1")

import xbackend as xb

# The tests' own operators follow the default, which on a Mac is the GPU and refuses float64.
if sys.platform == "darwin":
    import mlx.core as mx

    mx.set_default_device(mx.cpu)

BACKENDS = ("torch-cpu", "mlx-cpu", "paddle-cpu")


@pytest.fixture(params=BACKENDS)
def b(request):
    return xb.get_backend(request.param)
