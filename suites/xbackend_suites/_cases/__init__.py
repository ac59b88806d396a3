"""The catalog: generated cases, regressions and workloads."""
