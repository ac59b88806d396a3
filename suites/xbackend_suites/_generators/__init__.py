"""Each kind of input that triggers real bugs, built once and applied to every op that it fits."""

from collections.abc import Callable, Iterator

from .._model.call import Call
from .._model.op import Op
from .._model.vocabulary import GeneratorName
from . import arguments, derivatives, layouts, pairs, precision, shapes, state, values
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
    "vector-loops": precision.vector_loops,
    "special-values": values.special_values,
    "signed-zeros": values.signed_zeros,
    "magnitudes": values.magnitudes,
    "ties": values.ties,
    "matrices": values.matrices,
    "other-derivatives": derivatives.other_derivatives,
    "many-rows": derivatives.many_rows,
    "tails": derivatives.tails,
    "infinite-cotangents": derivatives.infinite_cotangents,
    "partial": derivatives.partial,
    "bad-arguments": arguments.bad_arguments,
    "state": state.call_state,
    "invariance": state.invariance,
}


def generate(op: Op) -> Iterator[Call]:
    options_seen: set[object] = {None}
    for index, (name, sample) in enumerate(op.samples.items()):
        base = BaseSample(op, name, sample, primary=index == 0)
        varied = base.primary or name in op.varied
        yield from arguments.as_declared(base, every_dtype=varied)
        for kind, generator in GENERATORS.items():
            if varied and base.operands and kind not in op.without:
                # A declared sample keeps its name.
                yield from (call for call in generator(base) if call.name not in op.samples)
        options = pairs.options_of(sample)
        if base.operands and (varied or sample.is_crossed or options not in options_seen):
            yield from pairs.pairs(base)
        options_seen.add(options)
