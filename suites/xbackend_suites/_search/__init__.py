"""Searching among calls, as for the smallest one that still goes wrong."""
