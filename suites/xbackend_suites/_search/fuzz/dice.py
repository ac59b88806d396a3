"""The random choices of one draw, and the lengths that it has given to named axes."""

import random
from collections.abc import Iterable, Mapping
from typing import Literal, TypeVar

T = TypeVar("T")
Regime = Literal["small", "tiles", "model"]

_REGIMES: dict[Regime, float] = {"small": 66, "tiles": 17, "model": 17}
_SMALL = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7)
# At and beside the widths of vectors and tiles.
_TILES = (8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65)
# Head sizes, widths and lengths of sequences that real models have, and a few that are just off.
_MODEL = (64, 64, 80, 96, 128, 128, 128, 129, 192, 256, 256, 300, 384, 512, 768, 1024, 1025, 2048, 4096, 4100)


class Dice(random.Random):
    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.regime = self.weighted(_REGIMES)
        self._emptiness = 0.3 if self.chance(0.05) else 0.005
        self.start()

    def start(self, nonempty: str = "", longest: int = 2**17, any_rank: bool = True) -> None:
        """Forgets the lengths, for another attempt. The arguments are a declaration's."""
        self.sizes: dict[str, int | tuple[int, ...]] = {}
        self._nonempty, self._longest, self._any_rank = nonempty, longest, any_rank

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def pick(self, *choices: T) -> T:
        return self.choice(choices)

    def weighted(self, weights: Mapping[T, float]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]

    def shuffled(self, items: Iterable[T]) -> list[T]:
        listed = list(items)
        self.shuffle(listed)
        return listed

    def axis(self, rank: int) -> int:
        return self.randrange(-rank, rank)

    def axes(self, rank: int, count: int | None = None) -> tuple[int, ...]:
        """Distinct ones, in any order, each counted from either end."""
        chosen = self.sample(range(rank), self.randint(0, rank) if count is None else count)
        return tuple(axis - rank * self.chance(0.5) for axis in chosen)

    def length(self, axis: str) -> int:
        """That of a named axis other than the batch, drawn when it is first asked for."""
        length = self.sizes.setdefault(axis, self._new_length(axis))
        assert isinstance(length, int)
        return length

    def lengths(self, shape: Iterable[int | str]) -> tuple[int, ...]:
        found: list[int] = []
        for axis in shape:
            if axis == "b" and axis not in self.sizes and self._any_rank and self.chance(0.35):
                self.sizes[axis] = tuple(self.pick(1, 2, 3) for _ in range(self.pick(0, 0, 2, 2, 3, 4)))
            named = isinstance(axis, str) and axis.isalpha()
            length = self.sizes.setdefault(str(axis), self._new_length(str(axis))) if named else int(axis)
            found += length if isinstance(length, tuple) else [length]
        return tuple(found)

    def _new_length(self, axis: str) -> int:
        if axis not in self._nonempty and self.chance(self._emptiness):
            return 0
        if self.regime == "small":
            return self.choice(_SMALL)
        if self.chance(0.85 if axis in "bh" else 0.4):
            return self.pick(1, 2, 3)
        fitting = [n for n in (_TILES if self.regime == "tiles" else _MODEL) if n <= self._longest]
        return self.choice(fitting or [self._longest])
