"""Side-by-side timings: a harness, and the benchmarks that `xbackend bench` runs on it."""
