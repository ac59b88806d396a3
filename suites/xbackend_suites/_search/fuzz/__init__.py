"""The fuzzer: drawing new calls and programs, and sorting what goes wrong into distinct, small faults."""
