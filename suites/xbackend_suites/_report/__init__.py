"""Reports made from result files: the matrix in four forms, and the diff. Needs no framework."""
