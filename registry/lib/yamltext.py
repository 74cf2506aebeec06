"""YAML 1.2 in and out, as plain JSON values.

The parser is pure Python, and takes seconds for a large text. In a thread it would slow every
other thread of the process down for that long, so a child process runs this module instead.
"""

import io
import json
import math
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode
from ruamel.yaml.scalarstring import LiteralScalarString

from registry.lib import child_modules, limits

# Aliases of aliases can describe far more than they take to write.
MAX_VALUES = 500_000
# Parsing this much takes longer than starting a Python.
MAX_CHARACTERS_IN_PROCESS = 50_000
_QUOTE_HINT = ". Put a value that starts with {{ in quotes"


class InvalidYaml(ValueError):
    """The message completes "The file is …"."""


class _Constructor(SafeConstructor):
    """Leaves dates as text, since 2025-11-25 is the name of a protocol revision."""


for _kind in ("timestamp", "value"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_kind}", SafeConstructor.construct_yaml_str)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    return yaml


def dump(value: Any, *, with_blocks: bool = False) -> str:
    """`with_blocks` writes a text of several lines as those lines, which diffs can show."""
    yaml = YAML(pure=True)
    text = io.StringIO()
    yaml.width = 1_000_000
    yaml.indent(mapping=2, sequence=4, offset=2)
    # By way of JSON, so that a value that is there twice gets no anchor.
    copy = json.loads(json.dumps(value), object_hook=_with_blocks if with_blocks else None)
    yaml.dump(copy, text)
    return text.getvalue()


def _with_blocks(members: dict[str, Any]) -> dict[str, Any]:
    return {
        name: LiteralScalarString(value) if _fits_a_block(value) else value
        for name, value in members.items()
    }


def _fits_a_block(value: Any) -> bool:
    """A block has no escapes, and loses some space at its ends."""
    if not isinstance(value, str) or "\n" not in value:
        return False
    return value.replace("\n", "").isprintable() and value.removesuffix("\n") == value.strip()


def lines_of(text: str, paths: Iterable[Sequence[str | int]]) -> list[int]:
    """Find the line of each value, or else of the nearest value around it. Raises InvalidYaml."""
    try:
        root = _yaml().compose(text)
    except YAMLError as error:
        raise InvalidYaml(f"not valid YAML: {_one_line(error)}") from None
    return [_line_of(root, path) for path in paths]


def _line_of(node: Any, path: Sequence[str | int]) -> int:
    line: int = node.start_mark.line
    for step in path:
        if isinstance(node, MappingNode):
            pair = next((pair for pair in node.value if pair[0].value == step), None)
        elif isinstance(node, SequenceNode) and isinstance(step, int) and step < len(node.value):
            pair = node.value[step], node.value[step]
        else:
            pair = None
        if pair is None:
            break
        line, node = pair[0].start_mark.line, pair[1]
    return line + 1


def load(text: str) -> Any:
    if len(text) > MAX_CHARACTERS_IN_PROCESS:
        return _load_in_child(text)
    return _load_here(text)


def _load_in_child(text: str) -> Any:
    try:
        child = subprocess.run(
            child_modules.command_for(__name__),
            input=json.dumps(text).encode(),
            capture_output=True,
            check=True,
            env=child_modules.environment(),
            # Ctrl-C is for the portal, and must not make the text look unreadable.
            start_new_session=True,
        )
    except OSError:
        # No process can be started, as at a container's limit. Slowly is better than not at all.
        return _load_here(text)
    except subprocess.CalledProcessError as error:
        cause = f"its parser ended with status {error.returncode}, perhaps for lack of memory"
        raise InvalidYaml(f"not readable: {cause}") from None
    answer = json.loads(child.stdout)
    if "error" in answer:
        raise InvalidYaml(answer["error"])
    return answer["value"]


def _answer_parent() -> None:
    """Read the text, as a JSON string, from standard input, and print its value or its error."""
    try:
        answer = json.dumps({"value": _load_here(json.load(sys.stdin))})
    except InvalidYaml as error:
        answer = json.dumps({"error": str(error)})
    except ValueError:
        answer = json.dumps({"error": "not usable: a number in it has too many digits"})
    print(answer)


def _load_here(text: str) -> Any:
    try:
        return _JsonConverter(len(text)).convert(_yaml().load(text), ())
    except MarkedYAMLError as error:
        raise InvalidYaml(_explain(error, text)) from None
    except InvalidYaml:
        raise
    except RecursionError:
        raise InvalidYaml(f"nested deeper than {limits.JSON_DEPTH} levels") from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        hint = _QUOTE_HINT if "unhashable" in str(error) else ""
        raise InvalidYaml(f"not valid YAML: {_one_line(error)}{hint}") from None


def _explain(error: MarkedYAMLError, text: str) -> str:
    # The message for a repeated key goes on to its values, which may be secret.
    cause = _one_line(error.problem or error.context).partition(" with value ")[0]
    if cause == "but found another document":
        cause = "a second document starts here, and a file may have only one"
    mark = error.problem_mark or error.context_mark
    if mark is None:
        return f"not valid YAML: {cause}"
    lines = text.split("\n")
    has_bare_variable = mark.line < len(lines) and re.search(r"[:-] \{\{", lines[mark.line])
    hint = _QUOTE_HINT if has_bare_variable else ""
    return f"not valid YAML at line {mark.line + 1}, column {mark.column + 1}: {cause}{hint}"


def _one_line(cause: object) -> str:
    return " ".join(str(cause).split())[:200]


class _JsonConverter:
    """Copies what the parser has made as plain JSON values, within limits on size and depth."""

    def __init__(self, characters: int) -> None:
        self._budget = MAX_VALUES + characters

    def convert(self, value: Any, path: tuple[object, ...]) -> Any:
        self._budget -= 1
        if self._budget < 0:
            raise InvalidYaml(f"too large: with its aliases it has over {MAX_VALUES:,} values")
        if len(path) > limits.JSON_DEPTH:
            raise RecursionError
        if isinstance(value, dict):
            return {
                _key(key, path): self.convert(inner, (*path, key)) for key, inner in value.items()
            }
        if isinstance(value, list):
            return [self.convert(inner, (*path, index)) for index, inner in enumerate(value)]
        is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
        if value is None or is_number or isinstance(value, str):
            return value
        place = ".".join(map(str, path))
        raise InvalidYaml(f"not usable: JSON cannot hold the value at {place}")


def _key(key: Any, path: tuple[object, ...]) -> str:
    if isinstance(key, str | int | float):
        return key if isinstance(key, str) else json.dumps(key)
    place = ".".join(map(str, path))
    raise InvalidYaml(f"not usable: a key at {place} is not text{_QUOTE_HINT}")


if __name__ == "__main__":
    _answer_parent()
