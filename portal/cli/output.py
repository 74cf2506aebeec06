"""Printing results, and ending with the exit code that they call for."""

import asyncio
import shutil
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

# Exit codes.
FAILED = 1
WRONG_USAGE = 2

MAX_DEBUG_CHARACTERS = 20_000_000
_CLEAR_LINE = "\r\x1b[K"
_COLOURS = {"pass": "green", "fail": "red", "warn": "yellow", "skip": "bright_black"}


def print_line(text: str, *, err: bool = False) -> None:
    """Print a line, and escape whatever the terminal's encoding lacks."""
    stream = sys.stderr if err else sys.stdout
    encoding = stream.encoding or "utf-8"
    typer.echo(text.encode(encoding, "backslashreplace").decode(encoding), err=err)


def fail(message: str, code: int = FAILED) -> NoReturn:
    print_line(f"Error: {printable(message)}", err=True)
    raise typer.Exit(code)


@contextmanager
def refusals_as_wrong_usage() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        fail(str(refusal), WRONG_USAGE)


def run_until_signal(work: Coroutine[Any, Any, T]) -> T:
    """Run async work. A signal cancels it, so that it can end its processes."""

    async def run_with_handlers() -> T:
        task = asyncio.create_task(work)
        for signum in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(signum, task.cancel)
        return await task

    try:
        return asyncio.run(run_with_handlers())
    except asyncio.CancelledError:
        raise typer.Exit(128 + signal.SIGTERM) from None


class Reporter:
    """Prints results as they come, redacted, and writes the whole report at the end."""

    def __init__(self, junit: Path | None, *, as_json: bool) -> None:
        self.results: list[Result] = []
        self.redactor = Redactor()
        self._junit = junit
        self._as_json = as_json
        self._traced_characters = 0
        self._shows_progress = False
        if junit:
            # Emptied first, so that a wrong path is noticed early, and no old report stays.
            self._write_junit(junit, b"")

    def show_progress(self, text: str) -> None:
        """Say what is going on, in one line that the next replaces. Only a terminal gets it."""
        if sys.stderr.isatty():
            line = printable(" ".join(self.redactor.reply(text).split()))
            width = shutil.get_terminal_size().columns - 1
            typer.echo(_CLEAR_LINE + line[:width], err=True, nl=False)
            self._shows_progress = True

    def end_progress(self) -> None:
        if self._shows_progress:
            typer.echo(_CLEAR_LINE, err=True, nl=False)
            self._shows_progress = False

    def report(self, result: Result) -> None:
        self.end_progress()
        result = result.redacted(self.redactor.reply)
        self.results.append(result)
        if not self._as_json:
            status, _, rest = result.line.partition(" ")
            print_line(f"{typer.style(status, fg=_COLOURS[result.status], bold=True)} {rest}")

    def trace(self, label: str, text: str) -> None:
        """Print a frame or a line of the server's stderr, for --debug."""
        if self._traced_characters >= MAX_DEBUG_CHARACTERS:
            return
        self._traced_characters += len(text)
        self.end_progress()
        print_line(f"{label} {printable(self.redactor.reply(text))}", err=True)
        if self._traced_characters >= MAX_DEBUG_CHARACTERS:
            print_line("(--debug shows no more)", err=True)

    def finish(self, name: str, junit_xml: bytes = b"") -> NoReturn:
        """Write the report and exit. `junit_xml` takes the place of the XML that is made here."""
        report = Report(self.results)
        if self._junit:
            with refusals_as_wrong_usage():
                content = junit_xml or report.as_junit(self.redactor.text(name))
                self._write_junit(self._junit, content)
        if self._as_json:
            print_line(jsontext.encode_line(report.as_json()).decode())
        else:
            print_line(report.total)
        raise typer.Exit(FAILED if report.failed else 0)

    def _write_junit(self, path: Path, content: bytes) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except OSError as error:
            raise Refused(f"--junit {path}: {error.strerror}.") from None
