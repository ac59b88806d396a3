import pytest

import xbackend as xb


@pytest.fixture(params=("invariant", "reproducible"))
def mode(request):
    return request.param


@pytest.fixture
def m(b, mode):
    """Each framework in each mode."""
    return xb.get_backend(f"{b.name}+{mode}")
