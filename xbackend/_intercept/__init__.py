"""Interception: a call that a program makes of its framework, turned into `(op, args)` for a handler.

`blocks` says when, each adapter's `intercept` package translates into `calls`, and `handlers` decide.
"""
