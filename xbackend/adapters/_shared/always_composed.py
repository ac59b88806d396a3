"""The ops that every adapter composes of ops that it has already made right."""

from ..._core.layer import Layer
from ..._core.replacements import argument, composed

ALWAYS_COMPOSED = [
    # Each framework reads keys its own way, checks them or not, and leaves open which of two writes wins.
    Layer(("getitem", "setitem", "put_along_axis"), composed),
    # Their kernels for these take only some ranks and widths.
    Layer("pad", composed, when=argument("mode", "is not 'constant'", lambda mode: mode != "constant")),
    # One framework's gradient fills the triangle that isn't read, and another's may end the process.
    Layer("cholesky_solve", composed),
    # A place that is rounded to float32 may fall on another element.
    Layer("quantile", composed),
]
