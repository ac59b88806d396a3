import dataclasses

import numpy as np
import pytest
import torch
from library_helpers import assert_near, others, snapshot

import xbackend as xb

RATES = (0.1, 0.0, 0.05, 0.2)
OPTIMIZERS = [
    xb.SGD(1),
    xb.SGD(1, momentum=0.9, weight_decay=0.1),
    xb.SGD(1, momentum=0.8, nesterov=True),
    xb.Adam(1, betas=(0.8, 0.9), eps=1e-3, weight_decay=0.1),
    xb.AdamW(1),
    xb.Muon(1),
    xb.Muon(1, momentum=0.5, nesterov=False, ns_steps=2),
]
each_optimizer = pytest.mark.parametrize("opt", OPTIMIZERS, ids=lambda opt: type(opt).__name__)
donated_or_not = pytest.mark.parametrize("donate", [False, True])


def draw(b, seed, dtype="float32"):
    return {
        "tall": b.normal((5, 3), seed=(seed, 0), dtype=dtype),
        "more": [b.matrix_transpose(b.normal((4, 2), seed=(seed, 1), dtype=dtype))],
    }


def by_torch_optim(opt, dtype):
    on_torch = xb.get_backend("torch-cpu")
    params = [x.contiguous() for x in xb.tree_leaves(draw(on_torch, 0, dtype))]
    optimizer = getattr(torch.optim, type(opt).__name__)(params, **dataclasses.asdict(opt))
    for step, rate in enumerate(RATES, 1):
        optimizer.param_groups[0]["lr"] = rate
        for param, grad in zip(params, xb.tree_leaves(draw(on_torch, step, dtype)), strict=True):
            param.grad = grad
        optimizer.step()
    return params, [optimizer.state[param] for param in params]


def by_xbackend(b, opt, dtype="float32", donate=False, as_rate=float):
    params, state = draw(b, 0, dtype), None
    for step, rate in enumerate(RATES, 1):
        scheduled = dataclasses.replace(opt, lr=as_rate(rate))
        params, state = b.optimizer_step(scheduled, params, draw(b, step, dtype), state, donate=donate)
    return params, state


@each_optimizer
@donated_or_not
def test_a_schedule_follows_torch_optim(b, opt, donate):
    is_muon = isinstance(opt, xb.Muon)
    for dtype in ["float32", "float64"] + ["complex64"] * (not is_muon):
        params, state = by_xbackend(b, opt, dtype, donate)
        expected, slots = by_torch_optim(opt, dtype)
        # torch.optim.Muon iterates in bfloat16.
        assert_near(params, expected, rtol=0, atol=1e-2 if is_muon else 20 * b.finfo(dtype).eps)
        assert state.keys() == {"step", *slots[0]}
        assert state["step"] == len(RATES) and type(state["step"]) is int
        for name in state.keys() - {"step"}:
            assert_near(state[name], [slot[name] for slot in slots])


def test_muon_iterates_in_float32(b):
    grad = b.normal((5, 3), seed=0)
    u, values, vh = np.linalg.svd(b.to_numpy(grad).astype(float), full_matrices=False)
    values /= np.linalg.norm(values)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    moved, _ = b.optimizer_step(xb.Muon(1), b.zeros((5, 3)), grad)
    assert_near(moved, -np.sqrt(5 / 3) * (u * values) @ vh, atol=2e-5)


@each_optimizer
def test_a_hyperparameter_may_be_a_tensor_of_any_framework(b, opt):
    expected = by_xbackend(b, opt)
    for as_rate in (b.asarray, others(b)[0].asarray, np.float32):
        assert_near(by_xbackend(b, opt, as_rate=as_rate), expected)


@each_optimizer
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_parameters_are_updated_in_float32(b, opt, dtype):
    params, grads = draw(b, 0, dtype), draw(b, 1, dtype)
    wide, wide_state = b.optimizer_step(opt, *xb.tree_map(lambda x: b.astype(x, "float32"), (params, grads)))
    params, state = b.optimizer_step(opt, params, grads)
    assert {b.dtype(x) for x in xb.tree_leaves(params)} == {dtype}
    assert all(b.dtype(x) == "float32" for x in xb.tree_leaves(state) if b.is_tensor(x))
    assert_near(params, wide, rtol=b.finfo(dtype).eps / 2)
    assert_near(state, wide_state)


@each_optimizer
@donated_or_not
def test_leaves_without_a_gradient_are_kept(b, opt, donate):
    params = {"w": b.ones((2, 2)), "frozen": [b.ones(3)], "ids": b.arange(2), "absent": None, "number": 3}
    grads = {**dict.fromkeys(params), "w": b.ones((2, 2))}
    before, state = snapshot(b, params), None
    for _ in range(2):
        params, state = b.optimizer_step(opt, params, grads, state, donate=donate)
    assert [name for name, leaf in snapshot(b, params).items() if leaf != before[name]] == ["w"]


@each_optimizer
def test_nothing_changes_unless_it_is_donated(b, opt):
    params, state = by_xbackend(b, opt)
    grads = draw(b, 9)
    before = snapshot(b, (params, grads, state))
    # What a step returns must not share memory with what it was given either.
    newer, newer_state = b.optimizer_step(dataclasses.replace(opt, lr=0), params, grads, state)
    b.optimizer_step(opt, newer, grads, newer_state, donate=True)
    assert snapshot(b, (params, grads, state)) == before


@each_optimizer
@pytest.mark.parametrize("second", ["trained", "frozen", "the gradient"])
def test_tied_weights_with_donation(b, opt, second):
    def stepped(donate):
        tied, grad = b.normal((3, 3), seed=0), b.normal((3, 3), seed=1)
        if second == "the gradient":
            return b.optimizer_step(opt, [tied, grad], [grad, tied], donate=donate)
        return b.optimizer_step(
            opt, [tied, tied], [grad, grad if second == "trained" else None], donate=donate
        )

    assert_near(stepped(True), stepped(False))


def mistakes(b, grads, state):
    last = grads["more"][0]
    yield ValueError, "keys", {"grads": {"tall": grads["tall"]}}
    yield ValueError, r"\['more'\]", {"grads": {**grads, "more": [last, last]}}
    yield (
        ValueError,
        r"\['more'\]\[0\] has the shape \(4,\), not \(2, 4\)",
        {"grads": {**grads, "more": [last[0]]}},
    )
    yield TypeError, r"\['more'\]\[0\] must be a", {"grads": {**grads, "more": [others(b)[0].ones((2, 4))]}}
    yield (
        TypeError,
        r"\['more'\]\[0\].*complex64",
        {"grads": {**grads, "more": [b.astype(last, "complex64")]}},
    )
    yield ValueError, "exp_avg_sq", {"state": {**state, "exp_avg_sq": {**grads, "more": [last[0]]}}}
    yield ValueError, "state", {"state": {}}
    yield ValueError, "step", {"state": {**state, "step": -5}}
    yield ValueError, "slots", {"opt": xb.Muon(0.1)}
    yield ValueError, "lr must be in", {"opt": xb.AdamW(b.asarray(-1.0))}
    yield TypeError, "opt must be", {"opt": "adam"}


@donated_or_not
def test_a_failed_step_changes_nothing(b, donate):
    params, state = by_xbackend(b, xb.AdamW(1))
    given = {"opt": xb.AdamW(0.1), "params": params, "grads": draw(b, 9), "state": state}
    before = snapshot(b, (params, state))
    for kind, message, changed in mistakes(b, given["grads"], state):
        with pytest.raises(kind, match=message):
            b.optimizer_step(**given | changed, donate=donate)
        assert snapshot(b, (params, state)) == before


def test_muon_names_the_leaf_that_is_no_matrix(b):
    params = {"w": b.ones((2, 2)), "bias": b.ones(2)}
    with pytest.raises(ValueError, match=r"params\['bias'\] is float32 \(2,\)"):
        b.optimizer_step(xb.Muon(0.1), params, params)


@pytest.mark.parametrize(
    "make",
    [
        lambda: xb.SGD(-0.1),
        lambda: xb.SGD(float("nan")),
        lambda: xb.SGD(np.float32(-1)),
        lambda: xb.SGD(np.ones(2)),
        lambda: xb.Adam(0.1, betas=(0.9, 1.0)),
        lambda: xb.Adam(0.1, betas=0.9),
        lambda: xb.AdamW(0.1, weight_decay=-1),
        lambda: xb.Muon(0.1, ns_steps=-1),
        lambda: xb.Muon(0.1, ns_steps=2.5),
    ],
)
def test_bad_hyperparameters(make):
    with pytest.raises(ValueError, match="must be"):
        make()


def test_optimizers_are_frozen_values():
    assert len({xb.Adam(0.1), xb.Adam(0.1), xb.AdamW(0.1, weight_decay=0)}) == 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        xb.SGD(0.1).lr = 1


@pytest.mark.parametrize("opt", [xb.SGD(0.1), xb.AdamW(0.1), xb.Muon(0.1)])
def test_the_lazy_graph_of_mlx_stays_bounded(opt, tmp_path):
    import mlx.core as mx

    b = xb.get_backend("mlx-cpu")
    params, state, sizes = {"w": b.ones((2, 2)), "frozen": b.ones(2)}, None, []
    for _ in range(40):
        grads = {"w": b.backward(lambda w: b.sum(b.square(w)), params["w"])[1], "frozen": None}
        params, state = b.optimizer_step(opt, params, grads, state)
        mx.export_to_dot(str(tmp_path / "graph"), *filter(b.is_tensor, xb.tree_leaves((params, state))))
        sizes.append((tmp_path / "graph").read_text().count("->"))
    assert max(sizes[20:]) <= max(sizes[:20])


@pytest.mark.parametrize("max_norm", [0.5, 100.0])
def test_clipping_follows_torch(b, max_norm):
    grads = {**draw(b, 0), "absent": None}
    params = [torch.zeros(b.shape(x)) for x in xb.tree_leaves(grads)]
    for param, grad in zip(params, xb.tree_leaves(grads), strict=True):
        param.grad = torch.from_numpy(b.to_numpy(grad))
    norm = torch.nn.utils.clip_grad_norm_(params, max_norm)
    assert_near(b.clip_grad_norm(grads, max_norm), ([param.grad for param in params], norm))


@pytest.mark.parametrize(("dtype", "size"), [("float32", 1e30), ("float16", 6e4), ("bfloat16", 1e30)])
def test_clipping_survives_squares_that_overflow(b, dtype, size):
    clipped, norm = b.clip_grad_norm(b.full((4,), size, dtype=dtype), 1.0)
    assert b.dtype(clipped) == dtype
    assert_near((clipped, norm), (np.full(4, 0.5), 2 * size), rtol=1e-2)
