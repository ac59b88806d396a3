"""Linear algebra from other ops: factorizations, screening and gradients."""
