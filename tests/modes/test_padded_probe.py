"""The padded product's probe, against a BLAS that is known to stray."""

import numpy as np
import pytest

import xbackend as xb
from xbackend._modes.padded import PaddedProduct


def straying_matmul(b):
    """Adds in order, except in one element of a product with an odd number of columns."""

    def matmul(left, right):
        terms = b.to_host(left)[:, :, None] * b.to_host(right)[None]
        out = np.cumsum(terms, 1)[:, -1].copy()
        if out.shape[1] % 2:
            paired = terms[1, :, 0].copy()
            paired[0:-1:2] += paired[1::2]
            paired[1::2] = 0
            out[1, 0] = np.cumsum(paired)[-1]
        return b.from_host(out)

    return matmul


@pytest.mark.parametrize("shape", [(2, 111), (4, 37)], ids=str)
def test_one_stray_element_of_a_short_product_is_noticed(shape):
    b, (rows, columns) = xb.get_backend("torch-cpu"), shape
    product = PaddedProduct(b, "float32")
    product._matmul, product._chunk = straying_matmul(b), lambda: 128
    ways = {depth: product._find_way((rows, depth), columns, False) for depth in range(6, 40)}
    assert [depth for depth, (_, more_columns, _) in ways.items() if not more_columns] == []
