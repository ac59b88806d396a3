"""Finding the files of a checkpoint that comes in shards, as Hugging Face and mlx-lm write them."""

from __future__ import annotations

import difflib
import json
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

_INDEX = "*.safetensors.index.json"


def entry_of(path: Path) -> Path:
    """The file that stands for the checkpoint at `path`: for a folder, its index or else its one file."""
    if not path.is_dir():
        return path
    # macOS leaves a "._" twin of each file on other systems' disks.
    indexes, files = (
        sorted(file for file in path.glob(pattern) if not file.name.startswith("."))
        for pattern in (_INDEX, "*.safetensors")
    )
    found = indexes or files
    if not found:
        raise FileNotFoundError(f"load: there is no file named *.safetensors in the folder {path}")
    if len(found) > 1:
        names = ", ".join(file.name for file in found)
        raise ValueError(f"load: {path} has no single index to say which files belong together: {names}")
    return found[0]


def homes_of(index: Path) -> dict[str, Path]:
    """The file of each tensor."""
    try:
        homes = json.loads(index.read_bytes())["weight_map"]
        return {name: index.parent / file for name, file in homes.items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"load: {index} is damaged, or no index with a weight_map ({error!r})") from error


def shards_of(index: Path, files: dict[str, Path], keys: Collection[Any] | None) -> dict[Path, list[str]]:
    """Each of the `files` that holds some of `keys`, with those."""
    shards: dict[Path, list[str]] = {}
    for name in chosen(keys, files, index):
        shards.setdefault(files[name], []).append(name)
    for file in shards:
        if not file.is_file():
            raise FileNotFoundError(f"load: there is no file {file}, which {index.name} names")
    return shards


def chosen(keys: Collection[Any] | None, held: Iterable[Any], source: Path) -> list[Any]:
    """`keys`, once each is seen to be `held`; or all that are."""
    names = dict.fromkeys(held)
    for key in keys or ():
        if key not in names:
            nearest = ", ".join(difflib.get_close_matches(str(key), list(map(str, names))))
            raise KeyError(
                f"load: {source} has no {key!r}" + (f"; the nearest are {nearest}" if nearest else "")
            )
    return list(names if keys is None else keys)
