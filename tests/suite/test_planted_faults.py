"""The suite's power: each subtle fault, planted in torch-cpu, must be reported by the quick profile."""

import math
import threading

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import xbackend as xb
from xbackend_suites import cases
from xbackend_suites._checks.judge import evaluate

good = xb.get_backend("torch-cpu")
HALVES = (torch.float16, torch.bfloat16)
FAULTS = {}


def fault(op, check="correctness", profile="quick"):
    def plant(function):
        FAULTS[function.__name__] = op, check, profile, function
        return function

    return plant


def with_gradient(op, rule):
    """`op`, with its gradients from `rule(right gradients, primals, cotangent)`."""

    def faulty(*primals, **options):
        def forward(*tensors):
            return getattr(good, op)(*tensors, **options)

        def backward(tensors, out, cotangent):
            return rule(good.vjp(forward, tensors, cotangent)[1], tensors, cotangent)

        return good.custom_vjp(forward, backward)(*primals)

    return faulty


def as_if_contiguous(x):
    return x.as_strided(x.shape, torch.empty(x.shape).stride()) if x.ndim and 0 not in x.stride() else x


# Precision


@fault("exp")
def off_by_twenty_units(x):
    return good.exp(x) * (1 + 2.4e-6)


@fault("sin")
def float64_computed_in_float32(x):
    return good.sin(x.float()).double() if x.dtype == torch.float64 else good.sin(x)


@fault("matmul")
def tf32_products(x, y):
    if x.dtype == y.dtype == torch.float32:
        x = (x.contiguous().view(torch.int32) & ~0x1FFF).view(torch.float32)
    return good.matmul(x, y)


@fault("cumulative_sum")
def running_sum_in_16_bits(x, **options):
    if x.dtype not in HALVES or options != {"axis": -1} or not x.numel():
        return good.cumulative_sum(x, **options)
    sums = [x[..., 0]]
    for column in x.unbind(-1)[1:]:
        sums.append(sums[-1] + column)
    return torch.stack(sums, -1)


@fault("multiply")
def truncates_to_bfloat16(x, y):
    product = good.multiply(x, y)
    if product.dtype != torch.bfloat16:
        return product
    wide = good.multiply(good.astype(good.asarray(x), "float32"), y).contiguous()
    return (wide.view(torch.int32) & ~0xFFFF).view(torch.float32).bfloat16()


@fault("add")
def python_scalar_rounded_to_float32(x, y):
    return good.add(x, torch.tensor(y).item() if isinstance(y, float) else y)


@fault("maximum")
def int64_through_float64(x, y):
    result = good.maximum(x, y)
    return result.double().long() if result.dtype == torch.int64 else result


@fault("var")
def one_pass_variance(x, correction=0, **options):
    if correction or x.dtype != torch.float32:
        return good.var(x, correction=correction, **options)
    return good.mean(x * x, **options) - good.mean(x, **options) ** 2


@fault("log1p")
def loses_tiny_arguments(x):
    return torch.where(x.abs() < 1e-9, 0, good.log1p(x)) if x.is_floating_point() else good.log1p(x)


@fault("mean")
def float16_sum_overflows(x, **options):
    result = good.mean(x, **options)
    return (
        torch.where(good.sum(x, **options).isinf(), torch.inf, result) if x.dtype == torch.float16 else result
    )


# Values


@fault("hypot")
def squares_overflow(x, y):
    result = good.hypot(x, y)
    return (result * result).sqrt() if result.dtype == torch.float32 else result


@fault("log_softmax")
def clips_at_minus_64(x, **options):
    return torch.where(
        x.isinf(), good.log_softmax(x, **options), good.log_softmax(x, **options).clamp(min=-64)
    )


@fault("max")
def skips_nan(x, **options):
    return good.max(torch.where(x != x, -torch.inf, x) if x.is_floating_point() else x, **options)


@fault("max")
def starts_from_zero(x, **options):
    return good.max(x, **options).clamp(min=0)


@fault("negative")
def subtracts_from_zero(x):
    return 0 - x


@fault("round")
def rounds_halves_away(x):
    return (
        torch.where(x % 1 == 0.5, (x + x.sign() / 2).trunc(), x.round())
        if x.is_floating_point()
        else good.round(x)
    )


@fault("floor_divide")
def integer_division_truncates(x, y):
    result = good.floor_divide(x, y)
    return result if result.is_floating_point() else result + ((result < 0) & (good.remainder(x, y) != 0))


@fault("argmax")
def last_of_ties(x, axis=None, **options):
    if axis is None:
        return good.argmax(x, **options)
    return x.shape[axis] - 1 - good.argmax(good.flip(x, axis=axis), axis=axis, **options)


@fault("argsort")
def descending_reverses_ties(x, axis=-1, descending=False, stable=True):
    order = good.argsort(x, axis=axis)
    return good.flip(order, axis=axis) if descending else order


# Layouts and shapes


@fault("tanh")
def ignores_strides(x):
    return good.tanh(as_if_contiguous(x))


@fault("square")
def ignores_the_offset(x):
    return good.square(x.as_strided(x.shape, x.stride(), 0))


@fault("exp")
def drops_the_conjugate_bit(x):
    return good.exp(x.conj() if x.is_conj() else x)


@fault("sum")
def drops_the_tail_after_1024(x, axis=None, **options):
    return good.sum(x[..., :1024] if axis == -1 else x, axis=axis, **options)


@fault("cos", profile="full")
def index_wraps_at_16_bits(x):
    return good.cos(x[..., torch.arange(x.shape[-1]) % 2**16] if x.ndim else x)


@fault("bmm")
def empty_product_is_not_zeroed(x, y):
    return good.bmm(x, y) + (1e-3 if x.shape[-1] == 0 else 0) if x.is_floating_point() else good.bmm(x, y)


@fault("sum")
def result_dtype_is_not_kept(x, **options):
    result = good.sum(x, **options)
    return result.float() if result.dtype == torch.bfloat16 else result


# Options


@fault("layer_norm")
def eps_is_ignored(x, weight=None, bias=None, eps=1e-5):
    return good.layer_norm(x, weight, bias)


@fault("attention")
def causal_aligns_top_left(q, k, v, mask=None, causal=False, scale=None):
    if causal and mask is None:
        mask, causal = torch.ones(q.shape[-2], k.shape[-2]).tril().bool(), False
    return good.attention(q, k, v, mask=mask, causal=causal, scale=scale)


@fault("cross_entropy")
def mean_counts_ignored_rows(logits, targets, reduction="mean", **options):
    if reduction != "mean":
        return good.cross_entropy(logits, targets, reduction=reduction, **options)
    return good.cross_entropy(logits, targets, reduction="sum", **options) / max(targets.numel(), 1)


@fault("gelu")
def always_approximates(x, approximate=False):
    return good.gelu(x, approximate=True)


@fault("embedding")
def wraps_bad_ids(weight, ids):
    return good.embedding(weight, ids % len(weight))


# Factorizations


@fault("qr")
def q_is_not_quite_orthogonal(x, **options):
    q, r = result = good.qr(x, **options)
    return type(result)(q * (1 + 1e-4), r / (1 + 1e-4))


@fault("svdvals")
def singular_values_from_the_gram_matrix(x):
    if x.dtype != torch.float32 or not x.numel():
        return good.svdvals(x)
    gram = x.mT @ x if x.shape[-2] > x.shape[-1] else x @ x.mT
    return torch.linalg.eigvalsh(gram).abs().sqrt().flip(-1)


@fault("pinv")
def keeps_null_singular_values(x, rtol=None):
    return good.pinv(x, rtol=1e-15 if rtol is None else rtol)


# State


@fault("sqrt")
def overwrites_its_argument(x):
    result = good.sqrt(x)
    if x.dtype == torch.float32 and x.is_contiguous():
        x.copy_(result)
    return result


@fault("sigmoid")
def reuses_its_output_buffer(x, buffers={}):  # noqa: B006
    result = good.sigmoid(x)
    return buffers.setdefault((result.shape, result.dtype), result).copy_(result)


@fault("log", profile="full")
def depends_on_the_thread(x):
    return good.log(x) * (1 if threading.current_thread() is threading.main_thread() else 1.001)


@fault("softmax", "invariance")
def shares_its_maximum_across_the_batch(x, axis=-1):
    return good.softmax(x - x.max(), axis=axis)


@fault("dropout")
def forgets_to_rescale(x, p, *, seed):
    return good.dropout(x, p, seed=seed) * (1 - p)


@fault("normal")
def draws_are_too_narrow(shape, **options):
    return good.normal(shape, **options) * 0.9


# Gradients


def gradient_fault(name, op, rule):
    FAULTS[name] = op, "gradient", "quick", with_gradient(op, rule)


gradient_fault("gradient_off_by_a_ten_thousandth", "softmax", lambda right, xs, c: (right[0] * 1.0001,))
gradient_fault("gradient_not_conjugated", "exp", lambda right, xs, c: (c * xs[0].exp(),))
gradient_fault(
    "gradient_assumes_equal_cotangents", "sin", lambda right, xs, c: (c.mean() * xs[0].cos().conj(),)
)
gradient_fault("gradient_ignores_cotangent_strides", "negative", lambda right, xs, c: (-as_if_contiguous(c),))
gradient_fault(
    "gradient_nan_at_zero", "square", lambda right, xs, c: (torch.where(xs[0] == 0, math.nan, right[0]),)
)
gradient_fault("gradient_vanishes_when_huge", "log", lambda right, xs, c: (right[0] * (xs[0].abs() < 1e19),))
gradient_fault(
    "gradient_outside_the_subgradients", "relu", lambda right, xs, c: (right[0] - c * 0.6 * (xs[0] == 0),)
)
gradient_fault("gradient_has_no_derivative", "cos", lambda right, xs, c: (-c * xs[0].detach().sin().conj(),))
gradient_fault(
    "gradient_for_the_first_matrix_only",
    "eigvalsh",
    lambda right, xs, c: (right[0][:1].expand_as(xs[0]) if xs[0].ndim > 2 else right[0],),
)


@fault("max", "gradient")
def every_tie_gets_the_whole_gradient(x, axis=None, keepdims=False):
    peak = good.max(x.detach(), axis=axis, keepdims=True)
    tied = good.sum((x - x.detach()) * (x == peak), axis=axis, keepdims=keepdims)
    return good.max(x.detach(), axis=axis, keepdims=keepdims) + tied


@fault("embedding", "gradient")
def repeated_ids_sum_in_16_bits(weight, ids):
    return torch.nn.functional.embedding(ids, weight)


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_reported(name):
    op, check, profile, function = FAULTS[name]
    faulty = good.with_ops(name="faulty", **{op: function})
    wanted = "differs" if check == "invariance" else "fail"
    reported = (
        case for case in cases(op, None, check, profile=profile) if evaluate(faulty, case).status == wanted
    )
    # A case that the sound backend gets wrong too would prove nothing.
    assert any(evaluate(good, case).status == "pass" for case in reported)


class DropsTheConjugateBit(TorchDispatchMode):
    """As torch's MPS kernel for bmm did."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.bmm.default:
            args = [x.conj() if x.is_conj() else x for x in args]
        return func(*args, **(kwargs or {}))


def test_the_complex_bmm_workload_reports_a_dropped_conjugate_bit():
    with DropsTheConjugateBit():
        outcomes = {case.id: evaluate(good.raw, case) for case in cases(workload="complex-bmm")}
    failed = {name for name, outcome in outcomes.items() if outcome.status != "pass"}
    assert failed == {
        "bmm/gradient/complex64/squared-length-1x16",
        "bmm/gradient/complex64/squared-length-4x64",
        "bmm/gradient/complex64/squared-length-8x128",
        "bmm/correctness/complex64/50-sgd-steps",
    }
    assert {outcomes[name].status for name in failed} == {"fail"}
