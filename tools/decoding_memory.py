"""Decode through thousands of lengths under `+invariant`, and print the process's memory on the way.

Every 64 lengths bring new shapes for the matrix products, and so new probes whose answers are kept.

    python tools/decoding_memory.py torch-cpu [TOKENS]
"""

import sys
import time

import psutil

import xbackend as xb


def main(name: str, tokens: int) -> None:
    b = xb.get_backend(f"{name}+invariant")
    keys, values = (b.normal((1, 2, tokens, 64), seed=seed) for seed in (0, 1))
    query, start = b.normal((1, 8, 1, 64), seed=2), time.perf_counter()
    for length in range(1, tokens + 1):
        seen = keys[:, :, :length], values[:, :, :length]
        b.synchronize(b.attention(b.rope(query, offset=length - 1), *seen, causal=True))
        if length % max(tokens // 8, 1) == 0:
            held = psutil.Process().memory_info().rss / 1e6
            print(f"{length} tokens: {held:.0f} MB after {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 4096)
