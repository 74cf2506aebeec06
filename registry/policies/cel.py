"""The dialect of CEL in which conditions are written: its names, and running it in this process."""

import posixpath
import re
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cel_expr_python.cel import Env, Expression

# The type of each variable. Each member is declared by itself, so that a typo does not compile.
VARIABLES = {
    "args": "map<string,dyn>",
    "now": "timestamp",
    "tool.name": "string",
    "tool.bundleId": "string",
    "tool.readOnly": "bool",
    "tool.destructive": "bool",
    "tool.annotations": "map<string,dyn>",
    "caller.id": "string",
    "caller.name": "string",
    "caller.user": "string",
    "caller.teams": "list<string>",
}
MAX_PROBLEM_CHARACTERS = 300

_COMPILE_ERROR = re.compile(r"<input>:(?P<line>\d+):(?P<column>\d+): (?P<cause>.*)")
_STATUS_WORDS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$| \(in container ''\)")


class InvalidCondition(Exception):
    """The message is a sentence, with the place of the fault if it has one."""


class Unevaluable(Exception):
    """The message completes "The condition could not be evaluated: …"."""


class Values:
    """The variables of one call. The library takes them in once, for all of its conditions."""

    def __init__(self, by_name: Mapping[str, Any]) -> None:
        self.by_name = by_name
        self.activation = environment().Activation(by_name)


def is_under(path: str, folder: str) -> bool:
    """Whether the path is the folder or is in it, judged by their text alone."""
    # An upstream resolves these in ways that the text does not show, so neither answer is safe.
    if not (path.startswith("/") and folder.startswith("/")):
        raise ValueError("isUnder needs absolute paths")
    if "\\" in path and ".." in path:
        raise ValueError("isUnder cannot resolve a path that has both .. and a backslash")
    path, folder = (posixpath.normpath("/" + each.lstrip("/")) for each in (path, folder))
    return path == folder or path.startswith(folder.rstrip("/") + "/")


@cache
def environment(without: str = "") -> "Env":
    # Imported here, since the library is large and many portals have no condition.
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_strings

    overload = cel.Overload("isUnder", cel.Type.BOOL, [cel.Type.STRING] * 2, impl=is_under)
    return cel.NewEnv(
        variables={name: cel.Type(kind) for name, kind in VARIABLES.items() if name != without},
        extensions=[ext_strings.ExtStrings()],
        functions=[cel.FunctionDecl("isUnder", [overload])],
    )


def compile_condition(source: str) -> "Expression":
    try:
        expression = environment().compile(source)
    except RuntimeError as error:
        if found := _COMPILE_ERROR.search(str(error)):
            place = f"Line {found['line']}, column {found['column']}"
            raise InvalidCondition(f"{place}: {_plain(found['cause'])}.") from None
        raise InvalidCondition(f"It does not compile: {_plain(str(error))}.") from None
    result = expression.return_type().name()
    if result not in ("BOOL", "DYN"):
        raise InvalidCondition(f"It must give true or false, but gives {result.lower()}.")
    return expression


def variables_of(source: str) -> frozenset[str]:
    """Find the variables that a valid condition uses: those without which it does not compile."""
    used = set()
    for name in VARIABLES:
        try:
            environment(without=name).compile(source)
        except RuntimeError:
            used.add(name)
    return frozenset(used)


def evaluate(expression: "Expression", values: Values) -> bool:
    try:
        result = expression.eval(values.activation).value()
    except (RuntimeError, MemoryError) as error:
        raise Unevaluable(_plain(str(error))) from None
    if not isinstance(result, bool):
        # The library returns an error as its text.
        is_error = isinstance(result, str) and _STATUS_WORDS.match(result)
        raise Unevaluable(_plain(result) if is_error else "it gave neither true nor false")
    return result


def _plain(message: str) -> str:
    return _STATUS_WORDS.sub("", message)[:MAX_PROBLEM_CHARACTERS].rstrip(".")
