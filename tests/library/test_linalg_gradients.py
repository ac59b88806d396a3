"""Derivatives where the usual formulas divide by zero, and under the frameworks' own autograd."""

import numpy as np
import pytest
from linalg_helpers import adjoint, assert_close, central_difference, definite, native_gradient, random

# Central differences of float64 are good to about 1e-9, which is this many eps.
DIFFERENCE_UNITS = 1e8


def assert_derivative(b, ours, reference, a, direction):
    """Reverse and forward mode both match differences of `reference` along `direction`."""
    expected = central_difference(reference, a, direction)
    x, weights = b.asarray(a), random(*expected.shape, seed=2)
    assert_close(b, b.jvp(ours, (x,), (b.asarray(direction),))[1], expected, DIFFERENCE_UNITS)
    (gradient,) = b.vjp(ours, (x,), b.asarray(weights))[1]
    assert np.sum(b.to_numpy(gradient) * direction) == pytest.approx(np.sum(weights * expected), rel=1e-6)


def cofactors(a):
    size = len(a)
    minors = [[np.linalg.det(np.delete(np.delete(a, i, 0), j, 1)) for j in range(size)] for i in range(size)]
    return np.array(minors) * (-1.0) ** np.add.outer(range(size), range(size))


@pytest.mark.parametrize("rank", [4, 3, 2, 0])
def test_det_has_two_derivatives_at_every_rank(b, rank):
    a = np.round(2 * random(4, rank)) @ np.round(2 * random(rank, 4, seed=1))
    stack, direction = np.stack([a, np.eye(4)]), random(2, 4, 4)

    def gradient(x):
        return b.backward(lambda x: b.sum(b.det(x)), x)[1]

    def reference(stack):
        return np.stack([cofactors(matrix) for matrix in stack])

    assert_close(b, gradient(b.asarray(stack)), reference(stack), 1e4)
    (second,) = b.vjp(gradient, (b.asarray(stack),), b.asarray(direction))[1]
    assert_close(b, second, central_difference(reference, stack, direction), DIFFERENCE_UNITS)


def test_complex_det_at_a_singular_matrix(b):
    a = np.array([[1, 2j, 0], [1j, -2, 0], [3, 1, 1 + 1j]], "complex64")
    (gradient,) = b.vjp(b.det, (b.asarray(a),), b.asarray(2 - 1j))[1]
    assert_close(b, gradient, (2 - 1j) * cofactors(a).conj())


def test_an_eigenspace_of_a_repeated_eigenvalue(b):
    def projector(xp, x):
        vectors = xp.linalg.eigh(x)[1][:, :2]
        return xp.matmul(vectors, vectors.T)

    basis, direction = np.linalg.qr(random(4, 4))[0], definite(4, 4)
    for a in (np.diag([1.0, 1, 3, 3]), basis * [1, 1, 3, 3] @ basis.T):
        assert_derivative(b, lambda x: projector(b, x), lambda x: projector(np, x), a, direction / 10)


@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 5)])
def test_the_polar_factor_where_all_singular_values_are_equal(b, shape):
    def polar(xp, x):
        u, _, vh = xp.linalg.svd(x, full_matrices=False)
        return xp.matmul(u, vh)

    assert_derivative(b, lambda x: polar(b, x), lambda x: polar(np, x), np.eye(*shape), random(*shape))


@pytest.mark.parametrize("name", ["qr", "svd"])
def test_the_complement_in_a_full_basis(b, name):
    def projector(xp, x):
        basis = xp.linalg.qr(x, mode="complete")[0] if name == "qr" else xp.linalg.svd(x)[0]
        return xp.matmul(basis[:, 2:], basis[:, 2:].T)

    a, direction = random(5, 2), random(5, 2, seed=1)
    assert_derivative(b, lambda x: projector(b, x), lambda x: projector(np, x), a, direction)


@pytest.mark.parametrize("shape", [(5, 4), (4, 5)])
@pytest.mark.parametrize("values", [(2, 1, 0, 0), (2, 1, 0.3, 0.1)])
def test_pinv_that_drops_singular_values(b, values, shape):
    u, _, vh = np.linalg.svd(random(*shape), full_matrices=False)
    a, direction = u * values @ vh, random(*shape, seed=1)
    assert_derivative(b, lambda x: b.pinv(x, rtol=0.25), lambda x: np.linalg.pinv(x, 0.25), a, direction)


def test_slogdet_of_one_singular_matrix_leaves_the_others_alone(b):
    x = b.asarray(np.stack([np.ones((2, 2)), 2 * np.eye(2)]))
    (gradient,) = b.vjp(lambda x: b.slogdet(x).logabsdet, (x,), b.ones((2,), dtype="float64"))[1]
    assert not np.isfinite(b.to_numpy(gradient)[0]).any()
    assert_close(b, b.to_numpy(gradient)[1], np.eye(2) / 2)


LOSSES = {
    "qr-q": lambda xp, x: xp.linalg.qr(x)[0],
    "qr-r": lambda xp, x: xp.linalg.qr(x)[1],
    "svd": lambda xp, x: xp.linalg.svd(x)[2],
    "eigh": lambda xp, x: xp.linalg.eigh(x)[0],
    "eigvalsh": lambda xp, x: xp.linalg.eigvalsh(x),
    "cholesky": lambda xp, x: xp.linalg.cholesky(x),
    "solve": lambda xp, x: xp.linalg.solve(x, xp.square(x)),
    "inv": lambda xp, x: xp.linalg.inv(x),
    "pinv": lambda xp, x: xp.linalg.pinv(x),
    "det": lambda xp, x: xp.linalg.det(x),
}


@pytest.mark.parametrize("name", LOSSES)
def test_under_the_frameworks_own_autograd(b, name):
    def loss(xp, x):
        out = LOSSES[name](xp, x)
        return xp.sum(xp.multiply(xp.square(out), xp.asarray(random(*out.shape))))

    a, direction = definite(2, 4, 4), random(2, 4, 4, seed=1)
    direction += adjoint(direction)
    gradient = b.to_numpy(native_gradient(b, lambda x: loss(b, x), b.asarray(a)))
    expected = central_difference(lambda x: loss(np, x), a, direction)
    assert np.sum(gradient * direction) == pytest.approx(expected, rel=1e-6)
