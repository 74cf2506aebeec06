"""`toolwharf apply` and `toolwharf export`, on this machine's database or on a hosted portal."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

import typer

from portal.apply import ENVELOPE_TYPE
from portal.cli import inputs, output, plans
from portal.cli.remote import CHECK_THE_URL, PortalClient, object_in
from portal.server import startup
from registry.lib import jsontext, limits
from registry.lib.jsontext import JsonObject, storable
from registry.transfer.placeholder_syntax import environment_values, values_named_in
from testbench.suites.reports import printable

# The exit code of a plan that would change something.
WOULD_CHANGE = 3
# A plan tries each new policy on a week's calls.
PORTAL_SECONDS = 1800

commands = typer.Typer()

_Portal = Annotated[
    str,
    typer.Option(
        metavar="URL",
        help="Use the portal at this URL, with an admin's key in PORTAL_KEY. "
        "Without it, the command opens the database directly.",
    ),
]


@dataclass
class _File:
    name: str
    text: str
    prune: bool
    portal: PortalClient | None

    def apply(self, *, dry_run: bool, agreed: list[str] | None = None) -> JsonObject:
        # Only the variables that the file names are passed on.
        values = values_named_in(self.text, environment_values(os.environ))
        if self.portal is None:
            # Imported here, since Django must be set up first.
            from portal.apply.applying import Options, apply_file
            from registry.events.audit_trail import Author

            options = Options(self.name, values, dry_run, self.prune, agreed)
            author = Author(f"by applying {self.name}", name="the command line")
            return apply_file(self.text, options, author)
        query = urlencode({"dryRun": dry_run, "prune": self.prune, "name": self.name})
        body = jsontext.encode({"file": self.text, "values": values, "agreed": agreed})
        answer = object_in(
            self.portal.send("POST", f"/api/portal/apply?{query}", body, ENVELOPE_TYPE)
        )
        if "changes" not in answer:
            output.fail(f"The answer is not the result of an apply. {CHECK_THE_URL}")
        return answer


@commands.command()
def apply(
    file: Annotated[
        Path, typer.Argument(help="A YAML or JSON file, in the format that export --all writes.")
    ],
    plan: Annotated[
        bool,
        typer.Option("--plan", help="Only show what would change. Exit with 3 if anything would."),
    ] = False,
    prune: Annotated[
        bool,
        typer.Option(
            "--prune",
            help="Also delete objects that the file does not list. "
            "A kind of object is left alone if the file has no list of that kind.",
        ),
    ] = False,
    portal: _Portal = "",
) -> None:
    """Change the portal's configuration to match a file.

    The file is applied whole or not at all. ${env:NAME} in it is filled from the environment.
    """
    with output.refusals_as_wrong_usage():
        text = inputs.read_text(file, limits.IMPORTED_FILE_BYTES)
        client = PortalClient(portal, PORTAL_SECONDS) if portal else None
    if client is None:
        startup.open_database()
    applied = _File(storable(file.name), text, prune, client)
    agreed = (
        _ask_before_deleting(applied, file) if prune and not plan and sys.stdin.isatty() else None
    )
    answer = applied.apply(dry_run=plan, agreed=agreed)
    _print(answer, file, with_changes=not agreed)
    output.print_line(plans.total_of(answer, is_plan=plan))
    raise typer.Exit(WOULD_CHANGE if plan and answer["changes"] else 0)


def _ask_before_deleting(applied: _File, path: Path) -> list[str]:
    """Returns the deletions that the user has agreed to."""
    answer = applied.apply(dry_run=True)
    deleted = [
        f"{each['kind']} {each['name']}" for each in answer["changes"] if each["action"] == "delete"
    ]
    if deleted:
        _print(answer, path, with_changes=True)
        if not typer.confirm(f"Apply this, and delete {len(deleted)} of the portal's objects?"):
            output.print_line("Nothing has changed.")
            raise typer.Exit(output.FAILED)
    return deleted


def _print(answer: JsonObject, path: Path, *, with_changes: bool) -> None:
    """Print the changes and the problems. Exits if one of those is an error."""
    for line in plans.lines_of_plan(answer) if with_changes else ():
        output.print_line(printable(line))
    for problem in answer["problems"]:
        output.print_line(printable(plans.line_of_problem(str(path), problem)), err=True)
    if any(problem["severity"] == "error" for problem in answer["problems"]):
        output.fail("The file is refused, and nothing has changed.")


@commands.command()
def export(
    everything: Annotated[
        bool,
        typer.Option(
            "--all", help="Also print teams, policies, suites, webhooks and providers, for apply."
        ),
    ] = False,
    portal: _Portal = "",
) -> None:
    """Print the bundles and routes as YAML, without secrets."""
    if portal:
        with output.refusals_as_wrong_usage():
            client = PortalClient(portal, PORTAL_SECONDS)
        text = client.send("GET", f"/api/portal/export?all={everything}")
        if not text.startswith(b"bundles:"):
            output.fail(f"The answer is not an export. {CHECK_THE_URL}")
    else:
        startup.open_database()
        from portal.apply import exporting

        text = exporting.export(everything=everything).encode()
    if text.startswith(b"bundles: []"):
        where = "--portal" if portal else "PORTAL_DATA_DIR or DATABASE_URL"
        output.print_line(f"Warning: This portal has no bundles. Is {where} right?", err=True)
    sys.stdout.buffer.write(text)
