"""The `toolwharf` command, and its subcommands for running and administering a portal.

An import inside a command needs Django to be set up first.
"""

import os
import signal
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.management import execute_from_command_line

from gateway.telemetry.live_log.relay import Relay
from portal.cli import applying, backups, importing, testing
from portal.cli.edge import serve_edge
from portal.server import sockets, startup
from registry.lib.environment import StartError
from registry.lib.jsontext import storable
from registry.protocol import IDENTITY

app = typer.Typer(
    help="A self-hosted catalog and gateway for MCP tools.",
    no_args_is_help=True,
    add_completion=False,
    # Its tracebacks would show local variables, and with them secrets.
    pretty_exceptions_enable=False,
)
keys = typer.Typer(
    help="Make keys, with which agents and scripts use the portal.", no_args_is_help=True
)
app.add_typer(keys, name="key")
app.add_typer(testing.commands)
app.add_typer(applying.commands)
app.add_typer(backups.commands)

# How the command line names each field of a key.
_KEY_OPTIONS = {"name": "NAME", "scopes": "--scope"}


class AsgiServer(StrEnum):
    uvicorn = "uvicorn"
    daphne = "daphne"


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(IDENTITY["version"])
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    # Typer takes the options that come before any subcommand from this signature.
    pass


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port to listen on. 0 takes any free port.")
    ] = 8080,
    demo: Annotated[bool, typer.Option("--demo", help="Run and register sample servers.")] = False,
    server: Annotated[
        AsgiServer, typer.Option(help="The ASGI server to run on.")
    ] = AsgiServer.uvicorn,
) -> None:
    """Migrate the database and serve the portal."""
    if not sockets.is_loopback(host) and not os.environ.get("PORTAL_PUBLIC_URL", "").strip():
        raise StartError(f"Set PORTAL_PUBLIC_URL to serve on {host}, which is not loopback.")
    try:
        listener = sockets.listen(host, port)
    except StartError:
        # If the port is that of this folder's server, another port would not help.
        startup.refuse_second_server()
        raise
    startup.open_database()
    from portal.server.serve import serve_portal

    bound_url = sockets.url_of(host, listener.getsockname()[1])
    serve_portal(listener, bound_url, server=server, with_demo=demo)


@app.command()
def worker(
    beat: Annotated[
        bool, typer.Option("--beat", help="Also run the scheduler. At least one worker needs this.")
    ] = False,
) -> None:
    """Run a Celery worker, which does a production portal's background jobs."""
    # Until Celery takes over. A KeyboardInterrupt can get lost in an import, and so not end it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    startup.set_up_django()
    from portal.celery import run_worker

    if settings.IS_EMBEDDED:
        raise StartError(
            "A worker needs DATABASE_URL and REDIS_URL. Without them, toolwharf serve runs the "
            "background jobs itself."
        )
    startup.open_database()
    Relay(also_receives=False).start()
    run_worker(with_beat=beat)


@keys.command("create")
def create_key(
    name: Annotated[str, typer.Argument(help="Who or what will hold the key.")],
    scope: Annotated[
        list[str] | None,
        typer.Option(
            help="What the key may use, such as route:KEY, bundle:ID or admin. Can be repeated.",
            show_default="route:*",
        ),
    ] = None,
    expires_days: Annotated[
        float | None, typer.Option(help="Days until the key expires. Without this, it never does.")
    ] = None,
) -> None:
    """Create a key, and print it. It cannot be shown again."""
    startup.open_database()
    from registry.access.key_warnings import warnings_about
    from registry.events.audit_trail import Author
    from registry.models.keys import MAX_LIFE_DAYS, AppKey, default_scopes

    if expires_days is not None and not 0 < expires_days <= MAX_LIFE_DAYS:
        message = f"It must be above 0 and at most {MAX_LIFE_DAYS}."
        raise typer.BadParameter(message, param_hint="--expires-days")
    key = AppKey(name=storable(name.strip()), scopes=scope or default_scopes())
    key.expire_in(expires_days)
    try:
        print(key.issue_by(Author("on the command line", name="the command line")))
    except ValidationError as error:
        field, messages = next(iter(error.message_dict.items()))
        raise typer.BadParameter(messages[0], param_hint=_KEY_OPTIONS[field]) from None
    for warning in warnings_about(key):
        typer.echo(f"Warning: {warning}", err=True)


@app.command("import")
def import_file(
    file: Annotated[
        Path,
        typer.Argument(help="An MCP client's configuration, a server.json, or a portal's export."),
    ],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what would change.")
    ] = False,
    route: Annotated[
        str,
        typer.Option(
            metavar="KEY",
            help="Also put the servers into this route, with the file's tool filters. "
            "A route is a selection of tools with an MCP URL of its own.",
        ),
    ] = "",
) -> None:
    """Register the servers that a file lists.

    Each server becomes a bundle. ${env:NAME} in the file is filled from the environment.
    """
    importing.import_file(file, dry_run=dry_run, route_key=route)


@app.command()
def edge(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port to listen on. 0 takes any free port.")
    ] = 8081,
) -> None:
    """Serve one of a portal's routes beside its tools. Needs no database.

    It pulls the route from MCP_PORTAL_REGISTRY_URL, with the key in MCP_PORTAL_KEY.

    It serves only the tools of HTTP servers with a manifest, and applies no policies.
    """
    serve_edge(host, port)


@app.command()
def login_link(
    user: Annotated[str, typer.Argument(help="The user whom the link signs in.")] = "admin",
) -> None:
    """Print a one-time sign-in link."""
    startup.open_database()
    from django.contrib.auth.models import User

    from portal.signin import links

    if user == links.FIRST_ADMIN:
        with startup.one_process_at_a_time():
            links.create_first_admin()
    found = User.objects.filter(username=storable(user), is_active=True).first()
    if found is None:
        raise StartError(f"There is no active user named {user!r}.")
    print(links.link_for(found))


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    add_help_option=False,
)
def manage(context: typer.Context) -> None:
    """Run any Django command, as manage.py does."""
    startup.choose_settings()
    execute_from_command_line(["toolwharf manage", *context.args])
