"""The order in which the first release ran its ops. Shards are cut from it, so it stays.

Don't add to it: newer ops follow these, family by family.
"""

RELEASED_ORDER = (
    "asarray", "from_dlpack", "astype", "zeros", "ones", "empty", "zeros_like", "ones_like", "empty_like",
    "full_like", "full", "eye", "arange", "linspace", "meshgrid", "finfo", "iinfo", "isdtype", "can_cast",
    "result_type", "add", "subtract", "multiply", "divide", "floor_divide", "remainder", "pow", "square",
    "reciprocal", "sqrt", "negative", "positive", "abs", "sign", "real", "imag", "conj", "floor", "ceil",
    "trunc", "round", "copysign", "nextafter", "maximum", "minimum", "clip", "where", "exp", "expm1", "log",
    "log1p", "log2", "log10", "logaddexp", "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh",
    "cosh", "tanh", "asinh", "acosh", "atanh", "hypot", "relu", "sigmoid", "silu", "gelu", "equal",
    "not_equal", "less", "less_equal", "greater", "greater_equal", "isnan", "isinf", "isfinite", "signbit",
    "logical_and", "logical_or", "logical_xor", "logical_not", "bitwise_and", "bitwise_or", "bitwise_xor",
    "bitwise_invert", "bitwise_left_shift", "bitwise_right_shift", "sum", "prod", "mean", "var", "std",
    "max", "min", "argmax", "argmin", "all", "any", "count_nonzero", "logsumexp", "vector_norm",
    "cumulative_sum", "cumulative_prod", "diff", "reshape", "permute_dims", "matrix_transpose", "moveaxis",
    "expand_dims", "squeeze", "flip", "roll", "broadcast_to", "broadcast_arrays", "concat", "stack",
    "unstack", "tile", "repeat", "diagonal", "tril", "triu", "take", "take_along_axis", "embedding",
    "index_add", "slice_update", "nonzero", "searchsorted", "sort", "argsort", "top_k", "unique_values",
    "unique_counts", "unique_inverse", "unique_all", "bmm", "matmul", "vecdot", "tensordot", "outer",
    "cross", "einsum", "trace", "qr", "svd", "svdvals", "eigh", "eigvalsh", "cholesky", "solve",
    "solve_triangular", "inv", "pinv", "matrix_rank", "det", "slogdet", "matrix_power", "matrix_norm",
    "softmax", "log_softmax", "linear", "rms_norm", "layer_norm", "cross_entropy", "conv2d", "rope",
    "attention", "normal", "uniform", "randint", "categorical", "dropout", "backward", "vjp", "jvp",
    "custom_vjp", "stop_gradient", "clip_grad_norm", "optimizer_step", "to_numpy", "synchronize", "save",
    "load",
)  # fmt: skip
