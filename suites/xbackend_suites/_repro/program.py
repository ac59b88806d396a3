"""Recorded statements, and their source with all that the result doesn't need left out."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate

# A variable is «stem:number» until the end, when those that remain get short names.
_VARIABLE = re.compile(r"«(\w+):\d+»")
_LONGEST_INLINED = 90
_DEFAULT_ARGUMENTS = re.compile(r", (create_graph|keepdims?)=False|, (dtype|weight|bias)=None")


@dataclass(eq=False)
class Statement:
    code: str
    target: str | None = None
    needed: bool = False
    """Stays even if nothing uses its target."""
    body: "list[Statement] | None" = None
    """Of a `def`, whose name is the target, or of a `with`."""
    error: BaseException | None = None
    prelude: str = ""
    """A line that goes before it, and only with it."""
    copy_of: str | None = None
    """The source of a tensor that has the target's values, shape and dtype."""


@dataclass
class Program:
    statements: list[Statement] = field(default_factory=list)
    _count: int = 0

    def variable(self, stem: str) -> str:
        self._count += 1
        return f"«{stem}:{self._count}»"

    def keep_what_raised(self, error: BaseException | None) -> bool:
        """Calls that raised are left out, but for those behind `error`. Says whether there are any."""
        chain = []
        while error is not None:
            chain.append(error)
            error = error.__cause__
        culprits = [statement for statement in _walk(self.statements) if statement.error in chain]
        for statement in culprits:
            statement.needed = True
        return bool(culprits)

    def sources(self) -> list[str]:
        """From the plainest, which may have lost the fault, to the calls just as they were made."""
        plain = _source(_without_copies(self.statements, {}))
        plain = _DEFAULT_ARGUMENTS.sub("", plain)
        return list(
            dict.fromkeys([plain.replace(", allow_unused=True", ""), plain, _source(self.statements)])
        )


def _without_copies(statements: list[Statement], originals: dict[str, str]) -> list[Statement]:
    def rewritten(code: str) -> str:
        return _VARIABLE.sub(lambda match: originals.get(match.group(), match.group()), code)

    kept = []
    for statement in statements:
        if statement.copy_of and statement.target and not statement.needed:
            originals[statement.target] = rewritten(statement.copy_of)
        else:
            body = statement.body and _without_copies(statement.body, originals)
            code, prelude = rewritten(statement.code), rewritten(statement.prelude)
            kept.append(replace(statement, code=code, prelude=prelude, body=body))
    return kept


def _source(statements: list[Statement]) -> str:
    statements = _prune(statements, set())
    uses = Counter(
        name for statement in _walk(statements) for name in variables(statement.prelude + statement.code)
    )
    return _name_variables("\n".join(_lines(_inline(statements, uses))))


def _walk(statements: list[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        yield from _walk(statement.body or [])


def variables(code: str) -> list[str]:
    return [match.group() for match in _VARIABLE.finditer(code)]


def _prune(statements: list[Statement], live: set[str]) -> list[Statement]:
    kept = []
    for statement in reversed(statements):
        used = statement.target in live
        body = statement.body
        if body is not None and (used or statement.target is None):
            body = _prune(body, live)
            used |= bool(body)
        if used or statement.needed:
            live.update(variables(statement.code))
            kept.append(replace(statement, body=body, target=statement.target if used else None))
    return kept[::-1]


def _inline(statements: list[Statement], uses: Counter[str]) -> list[Statement]:
    """Moves a call into the next line, where that is its one use and stays short."""
    kept: list[Statement] = []
    for statement in statements:
        if statement.body is not None:
            statement = replace(statement, body=_inline(statement.body, uses))
        while kept and _fits_into(kept[-1], statement, uses):
            last = kept.pop()
            code = statement.code.replace(str(last.target), last.code)
            statement = replace(statement, code=code, prelude=last.prelude)
        kept.append(statement)
    return kept


def _fits_into(last: Statement, statement: Statement, uses: Counter[str]) -> bool:
    name = last.target
    if name is None or not name.startswith(("«t:", "«out:")) or uses[name] != 1:
        return False
    if last.needed or statement.prelude:
        return False
    joined = _VARIABLE.sub("t1", statement.code.replace(name, last.code))
    fits = len(joined) <= _LONGEST_INLINED or statement.code.startswith(f"got = {name} ")
    return name in statement.code and last.code.endswith((")", "]")) and fits


def _lines(statements: list[Statement]) -> Iterator[str]:
    for statement in statements:
        if statement.body is not None:
            yield from statement.prelude.splitlines()
            yield statement.code
            yield from (f"    {line}" for line in list(_lines(statement.body)) or ["pass"])
        else:
            assignment = f"{statement.target} = " if statement.target else ""
            yield from statement.prelude.splitlines()
            yield from _without_outer_parentheses(assignment + statement.code).splitlines()


def _without_outer_parentheses(line: str) -> str:
    """The recorder puts them around every operator."""
    start, equals, code = line.partition(" = (")
    inside = code.removesuffix(")")
    depths = list(accumulate((sign == "(") - (sign == ")") for sign in inside))
    is_one_group = equals and inside != code and min(depths, default=-1) >= 0 and "\n" not in line
    return f"{start} = {inside}" if is_one_group else line


def _name_variables(source: str) -> str:
    stems = {match.group(): match[1] for match in _VARIABLE.finditer(source)}
    totals, seen = Counter(stems.values()), Counter[str]()
    names = {}
    for variable, stem in stems.items():
        seen[stem] += 1
        names[variable] = stem if totals[stem] == 1 else f"{stem}{seen[stem]}"
    return _VARIABLE.sub(lambda match: names[match.group()], source)
