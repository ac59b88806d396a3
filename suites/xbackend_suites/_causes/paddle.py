"""The root causes of Paddle's faults, the most harmful first, but a narrow one before a wider.

Paddle has no forward mode: its own jvp is a gradient of a gradient, so a jvp shows the faults of those.
"""

import numpy as np

from .._model.dtypes import BOOL, COMPLEX, HALVES, INTEGERS
from .cause import ANY_DEVICE, Cause, Kind
from .shared import (
    CONVOLUTIONS,
    DRIFTING_SUM,
    INFINITY_TIMES_ZERO,
    LOST_RUNNING_GRADIENT,
    NAN_BEHIND_A_MASK,
    PAST_INT32,
    POOLS,
    ROUNDED_PLACE,
    ZERO_SIGN,
    has_huge_scores,
    with_option,
)
from .traits import Fault

_REPOSITORY = "https://github.com/PaddlePaddle/Paddle"
_OWN_GRADIENT = "Uses its own gradient rule."
_OWN_SECOND_DERIVATIVES = "Uses its own gradient rules wherever a gradient is differentiated again."
_COMPOSED = "Builds it from other ops."
_NORMS = "vector_norm matrix_norm"


def _is_dilated_to_the_same_size(fault: Fault) -> bool:
    return fault.call.kwargs.get("padding") == "same" and "dilation" in fault.call.kwargs


def _has_negative_index(fault: Fault) -> bool:
    return any((x < 0).any() for x in fault.arrays[1:] if x.dtype.kind == "i")


def _ignores_by_a_negative_index(fault: Fault) -> bool:
    takes_mean = fault.call.kwargs.get("reduction", "mean") == "mean"
    return takes_mean and fault.call.raises is None and _has_negative_index(fault)


def _has_gap_of_64(fault: Fault) -> bool:
    return any(x.size > 1 and x.dtype.kind == "f" and np.ptp(x, -1).max() > 64 for x in fault.arrays[:1])


# What these explain would fit some of the causes after them too.
_DOCUMENTED = [
    Cause(
        "paddle-qr-gradient",
        "The gradient of qr crashes where a factor is unused, and fails for other inputs",
        _OWN_GRADIENT,
        Kind("qr", ("gradient",)),
        devices=ANY_DEVICE,
        documented="paddle.linalg.qr: backward is unsupported.",
    ),
    Cause(
        "paddle-negative-ignore-index",
        "With a negative ignore_index, cross_entropy's mean counts the ignored rows",
        "Takes the mean over the kept rows itself.",
        Kind("cross_entropy", ("wrong",), when=_ignores_by_a_negative_index),
        devices=ANY_DEVICE,
        documented="paddle.nn.functional.cross_entropy: a negative ignore_index means that none is ignored.",
    ),
    Cause(
        "paddle-integer-mean",
        "The mean of integers is truncated, and var and std with it",
        "Converts to float32 first.",
        Kind("mean var std", ("value", "wrong"), dtypes=INTEGERS + BOOL),
        devices=ANY_DEVICE,
        documented="paddle.mean: the result has the dtype of x. paddle.var and paddle.std take only floats.",
    ),
    Cause(
        "paddle-complex-variance",
        "var and std of complex numbers square them, in place of their sizes",
        _COMPOSED,
        Kind("var std", ("wrong",), dtypes=COMPLEX),
        devices=ANY_DEVICE,
        documented="paddle.var and paddle.std take only float16, float32 and float64.",
    ),
    Cause(
        "paddle-pinv-cutoff",
        "pinv's default cutoff is float64's, so in float32 it inverts rounding errors",
        "Uses a cutoff that suits the dtype.",
        Kind("pinv", ("value", "wrong"), dtypes=("float32", "complex64"), says=r" is -?(\d{6}|[\d.]+e\+)"),
        devices=ANY_DEVICE,
        documented="paddle.linalg.pinv: rcond is 1e-15 by default.",
    ),
    Cause(
        "paddle-complex-pinv",
        "pinv of a complex matrix that isn't Hermitian is conjugated",
        "Builds it from the svd.",
        Kind("pinv", dtypes=COMPLEX, unless=("invalid",)),
        devices=ANY_DEVICE,
        documented="paddle.linalg.pinv: a complex matrix needs hermitian=True.",
    ),
    Cause(
        "paddle-real-only-linalg",
        "matrix_norm squares complex elements, and matrix_power's complex gradient is wrong",
        _COMPOSED,
        Kind("matrix_norm matrix_power", dtypes=COMPLEX),
        devices=ANY_DEVICE,
        documented="paddle.linalg.matrix_norm and matrix_power take only float32 and float64.",
    ),
    Cause(
        "paddle-rank-limits",
        "Past 4 or 5 axes, logsumexp and broadcast_tensors raise, and amax's gradient is leftover memory",
        "Builds them from other ops, or uses its own gradient rule.",
        Kind("logsumexp", ("raised",), says="less or equal than 4"),
        Kind("max min", ("gradient",), when=lambda fault: fault.rank > 4),
        Kind("broadcast_arrays", ("raised",), when=lambda fault: fault.rank > 5),
        devices=ANY_DEVICE,
        documented="paddle.logsumexp, amax and amin take up to 4 axes, and broadcast_tensors up to 5.",
    ),
    Cause(
        "paddle-diff-no-times",
        "diff raises for n=0",
        "Gives the input.",
        Kind("diff", ("raised",), says="but got 0"),
        devices=ANY_DEVICE,
        documented="paddle.diff: n is positive.",
    ),
    Cause(
        "paddle-searchsorted-inf",
        "searchsorted places −inf at the end",
        _COMPOSED,
        Kind("searchsorted", ("not-finite", "wrong")),
        devices=ANY_DEVICE,
        documented="paddle.searchsorted: for NaN or inf it gives the length of the sequence.",
    ),
]

CAUSES = [
    *_DOCUMENTED,
    Cause(
        "paddle-softmax-clips-at-64",
        "softmax, log_softmax and cross_entropy clip a logit at 64 below the largest",
        "Builds them from other ops where a gap is that wide.",
        Kind("softmax log_softmax cross_entropy", ("wrong",), says=r" is (-?6[4-9]\b|[\d.]+e-(2[89]|3\d),)"),
        Kind("softmax cross_entropy", ("not-finite", "wrong")),
        Kind("cross_entropy", ("value", "wrong"), when=_has_gap_of_64),
        upstream=f"{_REPOSITORY}/issues/69859",
    ),
    Cause(
        "paddle-eigh-batch-gradient",
        "In a batch, every matrix's eigenvalues get the first one's incoming gradient",
        _OWN_GRADIENT,
        Kind(
            "eigh eigvalsh", ("gradient", "wrong"), unless=("overflowed",), when=lambda fault: fault.rank > 2
        ),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-layer-norm-frozen-weight",
        "The gradient of layer_norm's input is wrong where its weight is frozen",
        "Has Paddle compute the weight's gradient too.",
        Kind("layer_norm", ("partial", "wrong")),
    ),
    Cause(
        "paddle-triangular-solve-frozen",
        "The gradient of triangular_solve's matrix is wrong where the right side is frozen",
        _OWN_GRADIENT,
        Kind("solve_triangular", ("partial", "wrong")),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-partial-gradient-crashes",
        "A frozen input or unused result crashes the gradients of solve, cross, meshgrid and broadcasts",
        "Builds them from other ops, or uses its own gradient rule.",
        Kind("solve cross meshgrid broadcast_arrays", ("partial", "died")),
    ),
    Cause(
        "paddle-negative-index-gradient",
        "index_select takes a negative index, but its gradient goes to other memory",
        "Counts the indices from the start first.",
        Kind("take", ("gradient",), unless=("raised", "long"), when=_has_negative_index),
    ),
    Cause(
        "paddle-scatter-16-bit-sum",
        "index_add, and the gradients of embedding, indexing and broadcasts, add up in 16 bits",
        "Adds in float32.",
        Kind(
            "take take_along_axis embedding getitem repeat broadcast_arrays",
            ("gradient", "wrong"),
            dtypes=HALVES,
        ),
        Kind("index_add", ("long", "wrong"), dtypes=HALVES),
    ),
    Cause(
        "paddle-prod-gradient-at-zero",
        "The gradient of prod is NaN where a factor is 0",
        _COMPOSED,
        Kind("prod", ("gradient", "zero", "overflowed")),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-root-gradient-at-zero",
        "The gradient of hypot at the origin, or of the std of equal values, is NaN",
        _COMPOSED,
        Kind("std hypot", ("gradient", "overflowed"), unless=("extreme",)),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-repeated-eigenvalues",
        "The gradients of eigh and svd are NaN where values repeat, even if the loss has a derivative",
        _OWN_GRADIENT,
        Kind("eigh svd", ("gradient", "overflowed"), unless=("extreme",)),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-det-gradient-singular",
        "The gradient of det is zero for a whole batch where one determinant is near 0",
        _OWN_GRADIENT,
        Kind("det", ("gradient", "wrong"), says=r" is -?0(\+0j)?,"),
        devices=ANY_DEVICE,
        upstream=f"{_REPOSITORY}/pull/73996",
    ),
    Cause(
        "paddle-complex-zero-to-zero",
        "Complex 0⁰ is NaN",
        "Gives 1 there.",
        Kind("pow", ("value", "zero", "overflowed"), dtypes=COMPLEX),
    ),
    Cause(
        "paddle-max-norm-gradient-ties",
        "The gradient of the max norm goes in full to each tied element",
        _COMPOSED,
        Kind("vector_norm", ("gradient", "kink", "wrong")),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-arange-adds-steps",
        "arange adds its step up in the result's dtype, so it drifts",
        "Multiplies the step by each position.",
        Kind("arange", ("wrong",)),
    ),
    Cause(
        "paddle-svdvals-batch-shape",
        "svdvals merges a batch's axes, and its gradient raises for a batch of one",
        "Passes it one flat batch, and uses its own gradient rule.",
        Kind("svdvals", says="has (the )?shape|In operator matmul", when=lambda fault: fault.rank > 2),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-complex-svd-gradient",
        "The gradient of a complex svd raises",
        _OWN_GRADIENT,
        Kind("svd", ("gradient", "raised"), dtypes=COMPLEX),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-complex-gradient-conjugate",
        "The complex gradients of pow, prod, slogdet and a one-operand einsum are conjugated wrongly",
        "Builds them from other ops, or uses its own gradient rule.",
        Kind("pow prod slogdet einsum", ("gradient", "wrong"), dtypes=COMPLEX),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-matmul-vector-second-derivative",
        "The second derivative of matmul with a vector has the wrong shape",
        _OWN_SECOND_DERIVATIVES,
        Kind("matmul", ("forward",), says="has shape"),
        Kind("matmul", ("second-order", "raised"), when=lambda fault: 1 in map(len, fault.shapes)),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-complex-second-derivative",
        "Second derivatives of complex ops are conjugated wrongly, or zero",
        _OWN_SECOND_DERIVATIVES,
        Kind("", ("second-order", "wrong"), dtypes=COMPLEX),
        Kind("", ("forward", "wrong"), dtypes=COMPLEX),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-conv-second-derivative",
        "A convolution's jvp is zero for the weight alone, and at second order",
        _OWN_SECOND_DERIVATIVES,
        Kind(CONVOLUTIONS, ("forward", "wrong"), says=" is -?0,"),
    ),
    Cause(
        "paddle-second-derivative-null-tensor",
        "Gradients of gradients, and so jvp, raise or crash where one of their results isn't wanted",
        _OWN_SECOND_DERIVATIVES,
        Kind("", ("gradient", "raised"), says="can not be nullptr|empty GradSlotMeta"),
        Kind("", ("forward", "died")),
    ),
    Cause(
        "paddle-matmul-gradient-ranks",
        "The gradient of matmul raises for batches of different ranks",
        "Gives both the same rank.",
        Kind("matmul", ("gradient", "raised"), when=lambda fault: len(set(map(len, fault.shapes))) > 1),
    ),
    Cause(
        "paddle-einsum-repeated-letters",
        "einsum raises for a repeated letter that is summed, and its gradient for a broadcast axis",
        _COMPOSED,
        Kind("einsum", ("raised",), says="reduce dim index|dimension is out of bound"),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-one-operand",
        "broadcast_tensors, and the gradient of meshgrid, raise for a single tensor",
        _COMPOSED,
        Kind("meshgrid broadcast_arrays", ("raised",), when=lambda fault: len(fault.shapes) == 1),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-repeat-one-count",
        "repeat_interleave doesn't broadcast a tensor of one count",
        _COMPOSED,
        Kind("repeat", ("raised",), says="RepeatsTensor"),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-layer-norm-eps-limit",
        "layer_norm raises for an eps over 0.001",
        _COMPOSED,
        Kind("layer_norm", ("raised",), says="'epsilon' in Op"),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-from-dlpack-layout",
        "from_dlpack ignores a byte offset, and runs out of memory on negative strides",
        "Copies such an array first.",
        Kind("from_dlpack", ("raised",), says="Fail to alloc"),
        Kind("from_dlpack", ("wrong",), when=lambda fault: "mlx" in fault.call.requires),
    ),
    Cause(
        "paddle-complex-expm1-cancels",
        "Complex expm1 and log1p cancel near 0",
        "Uses formulas that don't.",
        Kind("expm1 log1p", ("value", "wrong"), dtypes=COMPLEX),
    ),
    Cause(
        "paddle-binary-loss-targets-gradient",
        "binary_cross_entropy_with_logits gives its targets a gradient of 0",
        _COMPOSED,
        Kind("binary_cross_entropy_with_logits", ("gradient", "wrong")),
    ),
    Cause(
        "paddle-setitem-ids-gradient",
        "After x[ids] = value, value's gradient may be leftover memory, and in 16 bits the process may die",
        _COMPOSED,
        Kind("setitem", ("gradient", "wrong"), unless=("empty",)),
        Kind("setitem", ("gradient", "died")),
    ),
    Cause(
        "paddle-getitem-ids-of-a-view",
        "Indexing a transposed view by a tensor checks the ids against the wrong axis, and raises",
        _COMPOSED,
        Kind("getitem", ("view", "raised"), says=r"Input\(index|element of Index"),
    ),
    Cause(
        "paddle-subscripts-unchecked",
        "x[ids] and x[ids] = value don't check the ids, and read or write outside the tensor",
        "Checks the ids, and raises IndexError.",
        Kind("getitem setitem put_along_axis", ("invalid",), unless=("raised",)),
    ),
    Cause(
        "paddle-isclose-not-finite",
        "To isclose, every number is close to inf, and one complex NaN to another",
        _COMPOSED,
        Kind("isclose", ("not-finite", "wrong")),
    ),
    Cause(
        "paddle-activations-cancel",
        "softplus, log_sigmoid and elu add or subtract 1, which rounds small results away",
        "Builds them on log1p and expm1.",
        Kind("softplus log_sigmoid", ("value", "wrong")),
        Kind("elu", ("value", "wrong"), when=lambda fault: not fault.call.kwargs),
    ),
    Cause(
        "paddle-elu-second-derivative",
        "The second derivative of elu is NaN wherever exp(x) overflows",
        _OWN_SECOND_DERIVATIVES,
        Kind("elu", ("gradient", "overflowed")),
    ),
    Cause(
        "paddle-erfinv-by-the-normal-quantile",
        "erfinv rounds small arguments away, and is infinite where it should be NaN",
        _COMPOSED,
        Kind("erfinv", ("value", "wrong")),
    ),
    Cause(
        "paddle-logcumsumexp-not-finite",
        "logcumsumexp passes over NaN, and gives the least finite number for −inf",
        _COMPOSED,
        Kind("logcumsumexp", ("value", "wrong", "not-finite")),
        Kind("logcumsumexp", ("value", "wrong", "masked")),
    ),
    Cause(
        "paddle-pad-second-derivative",
        "The derivative of pad's gradient fills the margins with the constant",
        _OWN_SECOND_DERIVATIVES,
        Kind("pad", ("forward", "wrong")),
    ),
    Cause(
        "paddle-logcumsumexp-gradient",
        "The gradient of logcumsumexp loses digits as the inputs grow, down to 0",
        "Builds it from other ops.",
        LOST_RUNNING_GRADIENT,
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-quantile-place-in-float32",
        "quantile rounds its place among the elements to float32, so the weights lose digits in a long row",
        "Finds the place in float64.",
        ROUNDED_PLACE,
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-float64-in-float32",
        "With float64 operands, Python numbers, eps and complex exp have only float32's precision",
        "Passes numbers as float64 tensors, or builds the op from others.",
        Kind("", ("slight",), dtypes=("float64", "complex128")),
    ),
    Cause(
        "paddle-layer-norm-of-a-vector",
        "layer_norm raises for a vector",
        "Gives it a batch axis.",
        Kind("layer_norm", ("raised",), says="begin_norm_axis"),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-complex-acosh-gradient",
        "The gradient of a complex acosh has the wrong sign left of the imaginary axis",
        _OWN_GRADIENT,
        Kind("acosh", ("gradient", "wrong"), dtypes=COMPLEX),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-long-sum-drifts",
        "A float32 sum of tens of thousands of like terms is added in one run, and drifts",
        "Adds in stretches.",
        DRIFTING_SUM,
        Kind("batch_norm", ("long", "wrong"), dtypes=("float32",)),
    ),
    Cause(
        "paddle-slice-rank-limit",
        "Past 6 axes, diff and slice_scatter raise",
        "Builds them from slices of a tensor with 3 axes.",
        Kind("diff slice_update", ("raised",), says="rank of input should be less than 7"),
        devices=ANY_DEVICE,
    ),
    # At the extremes
    Cause(
        "paddle-dropped-gradient-times-zero",
        "Where an op drops an element, its gradient is multiplied by 0, which makes NaN of an infinite one",
        "Selects the gradient in place of multiplying it.",
        INFINITY_TIMES_ZERO,
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-causal-mask-too-shallow",
        "Attention's causal mask is −10,000, so a larger score sees through it",
        _COMPOSED,
        Kind(
            "attention",
            ("wrong",),
            when=lambda fault: bool(fault.call.kwargs.get("causal")) and has_huge_scores(fault),
        ),
    ),
    Cause(
        "paddle-log-softmax-quadratic",
        "log_softmax takes time in the square of a row's length: seconds for 65,000 classes",
        _COMPOSED,
        Kind("log_softmax", ("long", "died"), says="^no answer"),
    ),
    Cause(
        "paddle-adamw-infinite-parameter",
        "AdamW's weight decay turns an infinite parameter into NaN",
        "Multiplies the parameter instead.",
        Kind("optimizer_step", ("not-finite", "wrong")),
    ),
    Cause(
        "paddle-attention-nan-behind-mask",
        "A NaN in a masked key spoils attention's whole row",
        "Builds it from other ops.",
        NAN_BEHIND_A_MASK,
    ),
    Cause(
        "paddle-options-past-int32",
        "An offset or a shift past 2³¹ raises",
        "Brings it into range first.",
        PAST_INT32,
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-equal-has-tolerance",
        "equal and not_equal take values within 1e-8 of each other for equal",
        "Compares with ≤ and ≥.",
        Kind("equal not_equal", ("value", "wrong"), unless=("not-finite",)),
    ),
    Cause(
        "paddle-float16-cast-underflow",
        "Values near 1e-25 become float16s as large as 1e-4",
        "Sets them to 0 before the cast.",
        Kind("astype", ("extreme", "wrong")),
        Kind("exp", ("extreme", "wrong"), dtypes=("float16",)),
    ),
    Cause(
        "paddle-exp-floor",
        "exp never falls below 3e-39, even at −inf",
        "Gives 0 there.",
        Kind("exp", ("value", "wrong"), says=r" is [\d.]+e-(39|30\d),"),
    ),
    Cause(
        "paddle-sqrt-special-values",
        "In float32 the root of inf is NaN, and that of −0 is +0",
        "Takes the root in float64.",
        Kind("sqrt", ("value", "not-finite", "wrong")),
    ),
    Cause(
        "paddle-norm-gradient-epsilon",
        "The gradient of a norm divides by the norm plus 1e-12",
        _COMPOSED,
        Kind(_NORMS, ("gradient", "extreme", "wrong"), unless=("large",)),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-unscaled-squares",
        "hypot, norms and qr square their operands, which overflow or underflow where the result wouldn't",
        "Scales the operands first.",
        Kind(f"hypot qr {_NORMS}", ("extreme", "wrong")),
        Kind("hypot", ("not-finite", "wrong")),
    ),
    Cause(
        "paddle-gradient-overflows",
        "The gradients of atan2, asinh, acosh, silu and remainder overflow or underflow on the way",
        _OWN_GRADIENT,
        Kind("atan2 asinh acosh silu remainder", ("gradient", "extreme", "wrong")),
    ),
    Cause(
        "paddle-gelu-overflows",
        "gelu is infinite for the largest inputs",
        _COMPOSED,
        Kind("gelu", ("value", "extreme", "overflowed")),
    ),
    Cause(
        "paddle-slogdet-overflows",
        "slogdet takes the logarithm of a determinant that may overflow or underflow",
        "Builds it from an LU factorization.",
        Kind("slogdet", ("extreme", "wrong")),
    ),
    Cause(
        "paddle-integers-through-floats",
        "pow, products and full_like pass integers through a float",
        "Stays in integers.",
        Kind("pow matmul linear tensordot full full_like", ("extreme", "wrong"), dtypes=INTEGERS),
    ),
    Cause(
        "paddle-integer-division-traps",
        "The smallest integer divided by −1 ends the process",
        "Avoids dividing by −1.",
        Kind("floor_divide remainder", ("extreme", "died"), dtypes=INTEGERS),
    ),
    Cause(
        "paddle-logsumexp-inf",
        "logsumexp and logaddexp are NaN where the largest value is infinite",
        _COMPOSED,
        Kind("logsumexp logaddexp", ("value", "wrong"), says=" is nan, expected -?inf"),
    ),
    Cause(
        "paddle-nan-is-dropped",
        "argmax, argmin, relu and the infinite norms pass over NaN, and unique miscounts it",
        _COMPOSED,
        Kind("argmax argmin relu unique_counts", ("not-finite", "wrong")),
        Kind("vector_norm", ("value", "wrong"), says="expected nan"),
    ),
    Cause(
        "paddle-zero-sign",
        "A remainder of zero, and the negative of 0, have the wrong sign",
        "Sets the sign.",
        Kind("remainder negative", ("signed-zero", "wrong"), says=ZERO_SIGN),
    ),
    Cause(
        "paddle-bmm-empty-sum",
        "bmm over an empty axis gives leftover memory",
        "Uses matmul.",
        Kind("bmm", ("empty", "wrong")),
    ),
    Cause(
        "paddle-empty-tensors",
        "Several ops raise, crash, or give the wrong shape, where an argument or the result is empty",
        "Answers for an empty tensor itself.",
        Kind("", ("empty", "raised")),
        Kind("stack", ("empty", "gradient"), says="signal 11"),
        Kind("", ("empty", "wrong"), says="has shape"),
    ),
    Cause(
        "paddle-lapack-not-finite",
        "For a matrix with inf, svd and pinv end the process, and matrix_rank gives an answer",
        "Checks the matrix, and raises LinAlgError.",
        Kind("", ("invalid", "not-finite")),
    ),
    Cause(
        "paddle-smoothing-ignores-nothing",
        "With label_smoothing, cross_entropy ignores ignore_index",
        _COMPOSED,
        Kind("cross_entropy", ("wrong",), when=with_option("label_smoothing")),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-batch-norm-partial-gradient",
        "The gradients of batch_norm's weight and bias are 0 unless both are wanted",
        _COMPOSED,
        Kind("batch_norm", ("gradient", "wrong"), says=" is -?0,"),
    ),
    Cause(
        "paddle-group-norm-one-pass",
        "group_norm takes the variance in one pass, so that a large mean ruins it",
        _COMPOSED,
        Kind(
            "group_norm",
            ("wrong",),
            when=lambda fault: abs(fault.arrays[0].mean()) > 10 * fault.arrays[0].std(),
        ),
    ),
    Cause(
        "paddle-group-norm-no-weight",
        "The gradient of group_norm is wrong without a weight",
        _COMPOSED,
        Kind("group_norm", ("gradient", "wrong")),
    ),
    Cause(
        "paddle-fftshift-one-axis",
        "Under NumPy 2.4, fftshift and ifftshift raise for a single axis",
        _COMPOSED,
        Kind("fftshift ifftshift", ("raised",), says="function roll"),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-eig-stack-gradient",
        "The gradient of eig is wrong in a stack of matrices",
        _OWN_GRADIENT,
        Kind("eig", ("gradient", "wrong")),
    ),
    Cause(
        "paddle-eig-tiny-imaginary-parts",
        "eig gives real vectors to a pair of eigenvalues whose imaginary parts are tiny",
        "Computes it again as a complex matrix.",
        Kind("eig", ("value", "wrong")),
    ),
    Cause(
        "paddle-no-gradient-in-silence",
        "eigvals and lstsq cut the graph in silence, so that their gradient is 0",
        "Uses its own gradient rule, or other ops.",
        Kind("eigvals lstsq", ("gradient", "wrong")),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-lstsq-stack-of-one",
        "lstsq drops a stack's axis of length 1",
        _COMPOSED,
        Kind("lstsq", says="has (the )?shape"),
    ),
    Cause(
        "paddle-matrix-exp-gradient",
        "The gradient of matrix_exp raises for a matrix that needs squaring",
        _COMPOSED,
        Kind("matrix_exp", ("gradient", "raised"), says="inplace operation"),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-cholesky-solve-gradient",
        "The gradient of cholesky_solve's factor is wrong in a stack, and crashes if an input is frozen",
        _COMPOSED,
        Kind("cholesky_solve", ("gradient",)),
    ),
    Cause(
        "paddle-ceil-mode-window-outside",
        "With ceil_mode, pooling adds a last window that holds no element",
        _COMPOSED,
        Kind(POOLS, says="has (the )?shape", when=with_option("ceil_mode")),
        documented="max_pool2d and avg_pool2d: ceil_mode uses ceil instead of floor for the output's shape.",
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-max-pool-not-finite",
        "Max pooling passes over NaN, and gives the lowest finite number for −inf",
        _COMPOSED,
        Kind("max_pool1d max_pool2d", ("not-finite", "wrong")),
    ),
    Cause(
        "paddle-pool-kernel-unchecked",
        "Pooling takes a kernel that is larger than its input",
        "Checks the arguments, and raises ValueError.",
        Kind(POOLS, ("invalid",)),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-avg-pool-divisor",
        "avg_pool2d's divisor_override is wrong for windows at the edge",
        _COMPOSED,
        Kind("avg_pool2d", ("wrong",), when=with_option("divisor_override")),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-interpolate-same-size",
        "Where a fractional factor keeps the size, interpolate copies its input",
        _COMPOSED,
        Kind("interpolate", ("wrong",), when=with_option("scale_factor")),
    ),
    Cause(
        "paddle-interpolate-one-pixel",
        "interpolate to one pixel takes the first, and not the middle",
        _COMPOSED,
        Kind("interpolate", ("wrong",), when=lambda fault: fault.call.kwargs.get("size") == 1),
    ),
    Cause(
        "paddle-interpolate-16-bit-sum",
        "The gradients of interpolate and of pools add up in 16 bits",
        "Computes them in float32.",
        Kind(f"interpolate adaptive_avg_pool2d {POOLS}", ("gradient", "wrong"), dtypes=HALVES),
    ),
    Cause(
        "paddle-batch-norm-second-derivative",
        "A gradient of batch_norm's gradient raises, and with it a jvp",
        _COMPOSED,
        Kind("batch_norm", ("gradient", "raised"), says="nullptr|is_test"),
    ),
    Cause(
        "paddle-same-padding-drops-dilation",
        "With padding='same', a convolution ignores its dilation",
        "Passes the padding as numbers.",
        Kind(CONVOLUTIONS, ("wrong",), when=_is_dilated_to_the_same_size),
        devices=ANY_DEVICE,
    ),
    Cause(
        "paddle-unchecked-arguments",
        "embedding takes the id −1, and conv2d and triangular_solve take shapes that don't fit",
        "Checks the arguments, and raises.",
        Kind("embedding conv1d conv2d conv3d solve_triangular", ("invalid", "wrong")),
    ),
]
