"""Recognising placeholders, in each spelling that MCP clients use.

Each spelling stands for a name: "NAME" or "env:NAME" for a variable, "input:ID" for something that
the user types, or "KIND:…" for what only the client could look up.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from registry.outbound.process import INHERITED

_KNOWN_KINDS = ("env", "input")
_KIND = re.compile(r"([a-z][A-Za-z0-9_-]*):(?![-=+?])")

# ${NAME}, ${kind:name} and ${NAME:-default}, whose default may be another. Not a shell's ${1}.
_BRACED = r"\$\{(?P<braced>/|\s*[^\W\d](?:[^{}$]|\$\{[^{}]*\}|\$)*+)\}"
# Continue's ${{ secrets.NAME }}.
_DOUBLE_BRACED = r"\$\{\{\s*+(?P<double>[^{}]++)\}\}"
# opencode's {env:NAME} and {file:PATH}.
_OPENCODE = r"\{(?P<opencode>(?:env|file):[^{}]++)\}"
# A password may have $ and % too. So these two count only as whole words, and in capitals.
_WORD_START = r"""(?<![^\s=:/\\,;@"'(?&.-])"""
_WORD_END = r"""(?![^\s:/\\,;@"')?&.-])"""
_DOLLAR = rf"{_WORD_START}\$(?P<dollar>[A-Z_][A-Z0-9_]++|(?<=[Bb]earer \$)\w++){_WORD_END}"
_PERCENT = rf"{_WORD_START}%(?P<percent>[A-Z_][A-Z0-9_]{{2,}}+|[A-Za-z]{{3,}}+(?=%\\))%{_WORD_END}"
_ANY_SPELLING = re.compile("|".join([_DOUBLE_BRACED, _BRACED, _OPENCODE, _DOLLAR, _PERCENT]))

_CONTINUE_KINDS = {"secrets": "env", "env": "env", "inputs": "input"}
_SHELLS = ("sh", "bash", "zsh", "dash", "ash", "ksh", "fish", "pwsh", "powershell")
_SCRIPT_FLAG = re.compile(r"-[a-z]*c|-Command", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"\b(\w+)=|\b(?:for|read(?: -r)?) +(\w+)")
_SHELL_VARIABLES = ("PWD", "OLDPWD", "RANDOM", "UID", "PPID", "IFS")


@dataclass(frozen=True)
class Placeholder:
    start: int
    end: int
    name: str
    default: str | None
    # Whether it is spelt $NAME or %NAME%.
    is_bare: bool
    # Whether it is spelt ${…}.
    is_braced: bool

    @property
    def kind(self) -> str:
        found = _KIND.match(self.name)
        return found[1] if found else ""

    @property
    def is_of_unknown_kind(self) -> bool:
        return self.kind not in ("", *_KNOWN_KINDS)

    @property
    def variable(self) -> str:
        """The name as a shell would read it, without an operator after it."""
        return re.split(r"\W", self.name)[0]


def placeholders_in(text: str) -> Iterator[Placeholder]:
    for match in _ANY_SPELLING.finditer(text):
        spelling = match.lastgroup or ""
        name, has_default, default = match[spelling].partition(":-")
        name = name.strip()
        if spelling == "double":
            source, _, rest = name.partition(".")
            name = f"{_CONTINUE_KINDS.get(source, source)}:{rest}" if rest else name
        yield Placeholder(
            *match.span(),
            name=name,
            default=default if has_default else None,
            is_bare=spelling in ("dollar", "percent"),
            is_braced=spelling == "braced",
        )


def environment_values(environment: Mapping[str, str]) -> dict[str, str]:
    """Offer each variable that is not empty as both ${NAME} and ${env:NAME}."""
    values = {name: value for name, value in environment.items() if value}
    of_editor = {"userHome": values["HOME"]} if "HOME" in values else {}
    return of_editor | values | {f"env:{name}": value for name, value in values.items()}


def values_named_in(text: str, values: Mapping[str, str]) -> dict[str, str]:
    """Pick the values that a placeholder somewhere in the text could take."""
    found = {}
    for placeholder in placeholders_in(text):
        if placeholder.name in values:
            found[placeholder.name] = values[placeholder.name]
        found |= values_named_in(placeholder.default or "", values)
    return found


def is_script(command: Sequence[Any], position: int) -> bool:
    """Whether an argument is the script of a shell, as in `sh -c SCRIPT`."""
    if position < 2 or not _SCRIPT_FLAG.fullmatch(str(command[position - 1])):
        return False
    return any(PurePath(str(word)).stem.lower() in _SHELLS for word in command[:position])


def variables_of_script(script: str) -> set[str]:
    """Find the variables that a script has without being given them."""
    assigned = {name for names in _ASSIGNMENT.findall(script) for name in names if name}
    return {*assigned, *INHERITED, *_SHELL_VARIABLES}
