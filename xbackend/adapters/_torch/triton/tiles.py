"""The shape of a product, and the tile that computes it. A tile changes the time taken, never the bits."""

import math
from typing import NamedTuple


class Tile(NamedTuple):
    rows: int
    columns: int
    depth: int
    warps: int
    stages: int
    bulk: bool = False  # moved by Hopper's copy engine


class Axis(NamedTuple):
    """A batch axis: its length, and each operand's stride along it (0 where broadcast)."""

    length: int
    a: int
    b: int


class Product(NamedTuple):
    m: int
    n: int
    k: int
    a_strides: tuple[int, int]
    b_strides: tuple[int, int]
    batch: tuple[Axis, ...]

    @property
    def matrices(self) -> int:
        return math.prod(axis.length for axis in self.batch)

    def tiles(self, tile: Tile) -> int:
        return self.matrices * -(-self.m // tile.rows) * -(-self.n // tile.columns)


# Tiles of other shapes use other tensor-core instructions. Those round alike on Hopper, as the GPU tests
# show; on a chip where nobody has shown it, every product takes this one tile.
PORTABLE = Tile(64, 64, 32, 4, 3)

# Tuned on an H100. The GPU tests run every entry against PORTABLE.
HALF_TILES = {
    "bulk": Tile(128, 256, 64, 8, 3, bulk=True),
    "large": Tile(128, 256, 64, 8, 3),
    "large, shallow": Tile(64, 128, 64, 4, 2),
    "medium": Tile(64, 128, 128, 4, 4),
    "small": Tile(64, 32, 128, 4, 6),
    "small, shallow": Tile(64, 64, 64, 4, 4),
    "few rows": Tile(16, 32, 512, 4, 3),
    "few rows, B transposed": Tile(16, 16, 512, 2, 3),
    "few rows, shallow": Tile(16, 64, 64, 4, 3),
}
SINGLE_TILES = {
    "large": Tile(32, 128, 32, 4, 2),
    "medium": Tile(64, 128, 64, 8, 3),
    "small": Tile(32, 64, 64, 4, 4),
    "tiny": Tile(32, 32, 64, 4, 4),
    "few rows": Tile(8, 32, 64, 2, 5),
    "four rows": Tile(4, 32, 128, 2, 4),
    "one row": Tile(1, 32, 128, 2, 4),
    "few columns": Tile(16, 16, 64, 1, 5),
    "four columns": Tile(16, 4, 128, 2, 4),
    "one column": Tile(32, 1, 16, 1, 16),
}


def _waves(product: Product, tile: Tile, multiprocessors: int) -> float:
    """How many times the tiles fill the GPU; 0 where half of each tile or more would be padding."""
    if 2 * product.m <= tile.rows or 2 * product.n <= tile.columns:
        return 0
    return product.tiles(tile) / multiprocessors


def half_tile(product: Product, multiprocessors: int, bulk_allowed: bool) -> Tile:
    """For float16 and bfloat16: the largest tile that still keeps the GPU busy."""
    tiles, shallow = HALF_TILES, product.k <= 256
    if product.m <= 16:
        if shallow:
            return tiles["few rows, shallow"]
        return tiles["few rows, B transposed" if product.b_strides[0] == 1 else "few rows"]
    if _waves(product, tiles["large"], multiprocessors) > 0.5:
        return tiles["bulk" if bulk_allowed else "large, shallow" if shallow else "large"]
    if _waves(product, tiles["medium"], multiprocessors) > 0.4:
        return tiles["large, shallow" if shallow else "medium"]
    return tiles["small, shallow" if shallow else "small"]


def single_tile(product: Product, multiprocessors: int) -> Tile:
    """For float32, which runs on the ordinary cores and wants several programs on each multiprocessor."""
    tiles = SINGLE_TILES
    for length, one, four, few in (
        (product.m, "one row", "four rows", "few rows"),
        (product.n, "one column", "four columns", "few columns"),
    ):
        if length <= 16:
            return tiles[one if length == 1 else four if length <= 4 else few]
    if _waves(product, tiles["large"], multiprocessors) > 2:
        return tiles["large"]
    for name in ("medium", "small"):
        if _waves(product, tiles[name], multiprocessors) > 0.7:
            return tiles[name]
    return tiles["tiny"]
