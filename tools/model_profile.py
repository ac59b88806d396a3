"""Profile one cell of `xbackend bench model` on a CPU: its kernels, and their shares of its time.

python tools/model_profile.py torch-cpu bfloat16 decoding block
"""

import argparse

from kernel_profile import profile_of

import xbackend as xb
from xbackend_suites._bench import model


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", help="such as torch-cpu")
    parser.add_argument("dtype", choices=["float32", "float16", "bfloat16"])
    parser.add_argument("stage", choices=["prefill", "decoding", "training"])
    parser.add_argument("side", choices=["native", "xbackend", "invariant", "reproducible", "block"])
    parser.add_argument("--quick", action="store_true", help="a small model, to see that it works")
    options = parser.parse_args(arguments)

    b = xb.get_backend(options.backend)
    # MLX's profile reads a graph, which the benchmark's call has already computed. A GPU's misses Triton.
    if b.framework == "mlx" or b.device != "cpu":
        parser.error(f"only torch-cpu and paddle-cpu can be profiled, not {b.name}")
    work = model.Work(options.stage, model.QUICK if options.quick else model.ON_CPU, options.dtype)
    profile = profile_of(b, model.prepare(b, work, options.side).call)
    print(f"{work.label(b.name)}, {options.side}")
    print(f"{profile.counts.total()} kernels of 10 µs or more: {profile.in_words(most=8)}")


if __name__ == "__main__":
    main()
