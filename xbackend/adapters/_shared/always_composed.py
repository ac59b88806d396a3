"""The ops that every adapter composes of ops that it has already made right."""

import numpy as np

from ..._core.dtypes import FLOATS
from ..._core.layer import Layer, Site
from ..._core.op import Tensor
from ..._core.replacements import argument, composed


def _may_differ_from_writes_in_turn(site: Site, x: Tensor, ids: Tensor, values: Tensor, axis: int) -> bool:
    """A CPU writes a line's elements in order. A GPU races, and a gradient reaches the writes that lose."""
    b = site.b
    # An upcast widens x alone.
    if b.device != "cpu" or site.dtype not in FLOATS or b.dtype(values) != site.dtype or 0 in ids.shape:
        return True
    if not (b._is_tracked(x) or b._is_tracked(values)):
        return False
    places = b._peek(ids)
    return places is None or not np.diff(np.sort(places, axis), axis=axis).all()


ALWAYS_COMPOSED = [
    # Each framework reads keys its own way, checks them or not, and leaves open which of two writes wins.
    Layer(("getitem", "setitem"), composed),
    Layer("put_along_axis", composed, when=_may_differ_from_writes_in_turn),
    # Their kernels for these take only some ranks and widths.
    Layer("pad", composed, when=argument("mode", "is not 'constant'", lambda mode: mode != "constant")),
    # One framework's gradient fills the triangle that isn't read, and another's may end the process.
    Layer("cholesky_solve", composed),
    # A place that is rounded to float32 may fall on another element.
    Layer("quantile", composed),
]
