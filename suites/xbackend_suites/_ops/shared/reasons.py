"""Why a generator is left out for some ops. docs/judging.md lists these."""

from ..._model.vocabulary import GeneratorName

Reasons = dict[GeneratorName, str]

ROUNDS_INTEGERS: Reasons = {
    "integer-range": "An integer is first rounded to float32, and the function magnifies that."
}
ANY_ZERO: Reasons = {"signed-zeros": "The contract leaves open which sign a zero result has."}
OUT_OF_RANGE: Reasons = {"magnitudes": "The product of such factors leaves every dtype's range."}
NEAR_THE_CUTOFF: Reasons = {"matrices": "A singular value near the cutoff has no one right rank."}
REFUSES_NAN: Reasons = {"special-values": "NaN and inf raise LinAlgError, which cases of its own check."}
NEEDS_ORDER: Reasons = {"special-values": "They would unsort x1. Cases of its own have infinities."}
MAKES_TIES: Reasons = {
    "special-values": "They make ties, whose order frameworks leave open. A case of its own has NaN and inf."
}
COMPOSITE: Reasons = dict.fromkeys(
    ("special-values", "magnitudes"),
    "Its cases are small programs, in which the order of the steps decides where a value overflows.",
)
STATISTICAL: Reasons = dict.fromkeys(
    ("special-values", "magnitudes"), "The statistic needs the values that the sample gives."
)
NEEDS_FINITE_WEIGHTS: Reasons = {
    "special-values": "No level stands for NaN or inf, so the contract asks for finite weights."
}
OVERFLOWS_AT_ONCE: Reasons = dict.fromkeys(
    ("magnitudes", "matrices"),
    "The exponential of a large matrix overflows every dtype. Cases of its own have norms from 1e-4 to 30.",
)
