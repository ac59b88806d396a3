"""The checks. Each poses a problem once, from the reference, and then judges any backend on it."""
