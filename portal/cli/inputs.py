"""Reading what `check` and `suite run` are given. Each fault is wrong usage."""

import io
import os
import re
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from dotenv.parser import parse_stream

from registry.lib import addresses, limits
from registry.lib.documents import InvalidDocument, decode_text
from registry.outbound.http import HEADER_NAME, unrestricted_http
from testbench.raw_client.wires import OutsideWire
from testbench.refusals import Refused


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(limits.REQUEST_BYTES + 1)
        if len(raw) > limits.REQUEST_BYTES:
            size = limits.REQUEST_BYTES // limits.MIB
            raise Refused(f"{path}: It is larger than the limit of {size} MiB.")
        return decode_text(raw)
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}.") from None
    except InvalidDocument as error:
        raise Refused(f"{path}: It is {error}. Save it as UTF-8.") from None


def read_env_file(path: Path) -> dict[str, str]:
    """A name with no value is taken from the environment, as Docker does."""
    values = {}
    for binding in parse_stream(io.StringIO(read_text(path), newline=None)):
        text, name = binding.original.string, binding.key
        line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
        if binding.error or "\0" in text or not re.fullmatch(r"[\w.-]+", name or "_"):
            raise Refused(f"{path}, line {line}: This is not NAME=VALUE. Is a quote left open?")
        if name and (value := os.environ.get(name) if binding.value is None else binding.value):
            values[name] = value
        elif name and binding.value is not None:
            values[name] = ""
    return values


def pairs(texts: Iterable[str], option: str) -> dict[str, str]:
    found = {}
    for name, equals, value in (text.partition("=") for text in texts):
        if not (name and equals):
            raise Refused(f"{option} takes NAME=VALUE.")
        found[name] = value
    return found


def headers(texts: Iterable[str]) -> dict[str, str]:
    found = {}
    for name, colon, value in (map(str.strip, text.partition(":")) for text in texts):
        if not (colon and HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise Refused("--header takes 'Name: value', in printable ASCII.")
        found[name.lower()] = value
    return found


def wire_to(target: list[str], header_texts: list[str]) -> OutsideWire | None:
    """None if the target is a command."""
    first = target[0] if target else ""
    if not re.match(r"[a-z][a-z0-9+.-]*://|[\w.-]+:\d+(/|$)", first, re.IGNORECASE):
        if header_texts:
            raise Refused("--header is for a URL. A command takes --env.")
        return None
    if len(target) > 1:
        raise Refused("Give one URL as the target.")
    if problem := addresses.url_problem(first):
        raise Refused(problem)
    return OutsideWire(unrestricted_http(), first, headers(header_texts))


def command_of(target: list[str]) -> list[str]:
    """A whole command line in one pair of quotes works too."""
    if len(target) != 1 or shutil.which(target[0]):
        return target
    try:
        return shlex.split(target[0])
    except ValueError as error:
        raise Refused(f"The command cannot be split: {error}.") from None
