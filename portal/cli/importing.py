"""`toolwharf import`."""

import os
from pathlib import Path

import typer

from portal.cli import inputs, output
from portal.server import startup
from testbench.suites.reports import printable


def import_file(path: Path, *, dry_run: bool) -> None:
    with output.usage():
        raw = inputs.read_text(path).encode(errors="surrogatepass")
    startup.open_database()
    from registry.events.audit_trail import Author
    from registry.transfer import importing
    from registry.transfer.files import UnreadableFile
    from registry.transfer.placeholders import environment_values

    author, values = Author(f"by importing {path.name}"), environment_values(os.environ)
    try:
        lines = importing.import_file(raw, values, author, dry_run=dry_run)
    except UnreadableFile as error:
        output.fail(f"{path}: {error}", output.WRONG_USAGE)
    for line in lines:
        outcome = "failed" if line.has_failed else line.outcome.replace("skipped", "unchanged")
        output.say(printable(f"{outcome:<10}{line.entry.kind} {line.entry.name}"))
        for severity, message in line.problems:
            output.say(printable(f"{'':<10}{severity}: {message}"))
    if dry_run:
        output.say("This was a dry run, so nothing has changed.")
    raise typer.Exit(output.FAILED if any(line.has_failed for line in lines) else 0)
