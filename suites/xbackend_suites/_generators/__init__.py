"""Each kind of input that triggers real bugs, built once and applied to every op that it fits."""

from collections.abc import Callable, Iterator

from .._model.call import Call
from .._model.op import Op
from .._model.vocabulary import GeneratorName
from . import arguments, derivatives, layouts, precision, shapes, state, values
from .base import BaseSample

# An op's `without` names these.
GENERATORS: dict[GeneratorName, Callable[[BaseSample], Iterator[Call]]] = {
    "views": layouts.views,
    "lengths": shapes.lengths,
    "ranks": shapes.ranks,
    "long-axes": shapes.long_axes,
    "broadcasting": shapes.broadcasting,
    "long-sums": precision.long_sums,
    "like-terms": precision.like_terms,
    "mixed-dtypes": precision.mixed_dtypes,
    "scalars": precision.scalars,
    "integer-range": precision.integer_range,
    "special-values": values.special_values,
    "signed-zeros": values.signed_zeros,
    "magnitudes": values.magnitudes,
    "ties": values.ties,
    "matrices": values.matrices,
    "other-derivatives": derivatives.other_derivatives,
    "tails": derivatives.tails,
    "infinite-cotangents": derivatives.infinite_cotangents,
    "partial": derivatives.partial,
    "bad-arguments": arguments.bad_arguments,
    "state": state.call_state,
    "invariance": state.invariance,
}


def generate(op: Op) -> Iterator[Call]:
    for index, (name, sample) in enumerate(op.samples.items()):
        base = BaseSample(op, name, sample, primary=index == 0)
        varied = base.primary or name in op.varied
        yield from arguments.as_declared(base, every_dtype=varied)
        for kind, generator in GENERATORS.items():
            if varied and base.operands and kind not in op.without:
                yield from generator(base)
