"""Batch-invariant kernels for NVIDIA GPUs."""
