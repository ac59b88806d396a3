"""Interception: a call that a program makes of its framework, turned into `(op, args)`.

`blocks` says when, and each adapter's `intercept` package translates into `calls`. A handler may then
answer in the framework's place (`handlers`), and an observer only watches (`observed`).
"""
