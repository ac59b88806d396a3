"""Runs are cross-compared only within one version: raise it when a case's inputs or digest change."""

SUITE_VERSION = "1"
