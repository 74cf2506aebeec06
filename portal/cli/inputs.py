"""Reading a command's files and option values. Each fault raises Refused, and is wrong usage."""

import io
import os
import re
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from registry.lib import addresses, limits
from registry.lib.documents import InvalidDocument, decode_text
from registry.outbound.http import HEADER_NAME, unrestricted_http
from registry.transports.endpoints import RemoteEndpoint
from testbench.recordings.files import MAX_FILE_BYTES, Recording, read_recording
from testbench.refusals import Refused

# With a scheme, or as HOST:PORT. The latter is refused, but with a better message than a command.
_LOOKS_LIKE_URL = re.compile(r"[a-z][a-z0-9+.-]*://|[\w.-]+:\d+(/|$)", re.IGNORECASE)
_VARIABLE_NAME = re.compile(r"[\w.-]+")


def read_text(path: Path, max_bytes: int = limits.REQUEST_BYTES) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(max_bytes + 1)
        if len(raw) > max_bytes:
            size = max_bytes // limits.MIB
            raise Refused(f"{path}: It is larger than the limit of {size} MiB.")
        return decode_text(raw)
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}.") from None
    except InvalidDocument as error:
        raise Refused(f"{path}: It is {error}. Save it as UTF-8.") from None


def read_recording_file(path: Path) -> Recording:
    return read_recording(read_text(path, MAX_FILE_BYTES), str(path))


def read_env_file(path: Path) -> dict[str, str]:
    """Read NAME=VALUE lines. A bare name takes its value from the environment, as in Docker."""
    values = {}
    # Not dotenv_values(), which skips a line that it cannot read.
    for binding in parse_stream(io.StringIO(read_text(path), newline=None)):
        name = binding.key
        has_bad_name = name and not _VARIABLE_NAME.fullmatch(name)
        if binding.error or "\0" in binding.original.string or has_bad_name:
            line = _line_number(binding)
            raise Refused(f"{path}, line {line}: This is not NAME=VALUE. Is a quote left open?")
        if not name:
            continue
        if binding.value is not None:
            values[name] = binding.value
        elif inherited := os.environ.get(name):
            values[name] = inherited
    return values


def _line_number(binding: Binding) -> int:
    """Find a binding's line. The parser counts the empty lines before it as part of it."""
    text = binding.original.string
    leading_space = text.removesuffix(text.lstrip())
    return binding.original.line + leading_space.count("\n")


def parse_names(texts: Iterable[str]) -> set[str]:
    """Read an option that can be repeated, and can have several names with commas between them."""
    return {name.strip() for text in texts for name in text.split(",")}


def parse_pairs(texts: Iterable[str], option: str) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise Refused(f"{option} takes NAME=VALUE.")
        pairs[name] = value
    return pairs


def parse_headers(texts: Iterable[str]) -> dict[str, str]:
    headers = {}
    for text in texts:
        name, colon, value = (part.strip() for part in text.partition(":"))
        if not (colon and HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise Refused("--header takes 'Name: value', in printable ASCII.")
        headers[name.lower()] = value
    return headers


def endpoint_of(target: list[str], header_texts: list[str]) -> RemoteEndpoint | None:
    """Make the HTTP connection for a URL. Returns None if the target is a command."""
    first = target[0] if target else ""
    if not _LOOKS_LIKE_URL.match(first):
        if header_texts:
            raise Refused("--header works only with a URL as the target. For a command, use --env.")
        return None
    if len(target) > 1:
        raise Refused("Give one URL as the target.")
    if problem := addresses.url_problem(first):
        raise Refused(problem)
    return RemoteEndpoint(unrestricted_http(), first, parse_headers(header_texts))


def command_of(target: list[str]) -> list[str]:
    """Return the command's words. A whole command line in one pair of quotes is split."""
    if len(target) != 1 or shutil.which(target[0]):
        return target
    try:
        return shlex.split(target[0])
    except ValueError as error:
        raise Refused(f"The command cannot be split: {error}.") from None
