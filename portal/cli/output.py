"""Printing results, and ending with the exit code that they call for."""

import asyncio
import signal
import sys
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import typer

from registry.lib import jsontext
from registry.secrets.redaction import Redactor
from testbench.refusals import Refused
from testbench.suites.reports import Report, Result, printable

T = TypeVar("T")

FAILED, WRONG_USAGE = 1, 2
MAX_DEBUG_CHARACTERS = 20_000_000
_COLOURS = {"pass": "green", "fail": "red", "warn": "yellow", "skip": "bright_black"}


def say(text: str, *, err: bool = False) -> None:
    """Whatever encoding the terminal has."""
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    typer.echo(text.encode(encoding, "backslashreplace").decode(encoding), err=err)


def fail(message: str, code: int = FAILED) -> NoReturn:
    say(f"Error: {printable(message)}", err=True)
    raise typer.Exit(code)


@contextmanager
def usage() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        fail(str(refusal), WRONG_USAGE)


def run(work: Coroutine[Any, Any, T]) -> T:
    """A signal cancels the work, which then ends its processes."""

    async def until_signalled() -> T:
        task = asyncio.create_task(work)
        for signum in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(signum, task.cancel)
        return await task

    try:
        return asyncio.run(until_signalled())
    except asyncio.CancelledError:
        raise typer.Exit(128 + signal.SIGTERM) from None


class Output:
    def __init__(self, junit: Path | None, *, as_json: bool) -> None:
        self.results: list[Result] = []
        self.redactor = Redactor()
        self._junit = junit
        self._as_json = as_json
        self._traced = 0
        if junit:
            # Now, so that a wrong path costs no run, and no older report is left to be read.
            self._write(junit, b"")

    def report(self, result: Result) -> None:
        self.results.append(result := result.redacted(self.redactor.reply))
        if not self._as_json:
            status, _, rest = result.line.partition(" ")
            say(f"{typer.style(status, fg=_COLOURS[result.status], bold=True)} {rest}")

    def trace(self, label: str, text: str) -> None:
        if self._traced < MAX_DEBUG_CHARACTERS:
            self._traced += len(text)
            more = "\n(--debug shows no more)" * (self._traced >= MAX_DEBUG_CHARACTERS)
            say(f"{label} {printable(self.redactor.reply(text))}{more}", err=True)

    def finish(self, name: str, junit: bytes = b"") -> NoReturn:
        report = Report(self.results)
        if self._junit:
            with usage():
                self._write(self._junit, junit or report.as_junit(self.redactor.text(name)))
        say(jsontext.encode_line(report.as_json()).decode() if self._as_json else report.total)
        raise typer.Exit(FAILED if report.failed else 0)

    def _write(self, path: Path, content: bytes) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except OSError as error:
            raise Refused(f"--junit {path}: {error.strerror}.") from None
