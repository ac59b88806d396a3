"""The ops, a file a family. A declaration holds all that is known of an op: see `_core/declare.py`."""
