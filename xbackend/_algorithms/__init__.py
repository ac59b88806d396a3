"""Arithmetic written on the interface, which declares no op."""
