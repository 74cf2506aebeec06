"""The commands for testing servers: `check`, `suite`, `fuzz`, `mock` and `sync`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from portal.cli import fuzzing, inputs, local, output, remote
from portal.cli.evaluating import AskOptions
from testbench.checker.rules import RULES
from testbench.fuzzing import run as fuzz_run

commands = typer.Typer()
suites = typer.Typer(help="Regression suites.", no_args_is_help=True)
commands.add_typer(suites, name="suite")

Target = Annotated[list[str] | None, Argument(help="A URL, or -- COMMAND…", show_default=False)]
Image = Annotated[str, Option(help="Run this image with `docker run -i --rm`.", metavar="NAME")]
Header = Annotated[list[str] | None, Option(help="Repeat for more.", metavar="'Name: value'")]
Env = Annotated[list[str] | None, Option(help="Repeat for more.", metavar="NAME=VALUE")]
EnvFile = Annotated[list[Path] | None, Option(help="A file of NAME=VALUE lines.", metavar="FILE")]
Sandboxed = Annotated[
    bool, Option("--sandbox", help="Run the command in a sandbox, with only --env and --env-file.")
]
SandboxRead = Annotated[list[Path] | None, Option(help="Repeat for more.", metavar="FOLDER")]
SandboxWrite = Annotated[list[Path] | None, Option(help="Repeat for more.", metavar="FOLDER")]
SandboxNetwork = Annotated[
    bool, Option("--sandbox-network", help="For a download. It includes this machine's loopback.")
]
Var = Annotated[list[str] | None, Option(help="A suite's {{variable}}.", metavar="NAME=VALUE")]
Timeout = Annotated[float, Option(help="For each answer.", metavar="SECONDS")]
Wait = Annotated[float, Option(help="For a server that is starting.", metavar="SECONDS")]
Junit = Annotated[Path | None, Option(help="Also write JUnit XML.", metavar="FILE")]
AsJson = Annotated[bool, Option("--json", help="Print only one JSON object.")]
Debug = Annotated[bool, Option("--debug", help="Show every frame and stderr, on stderr.")]
Portal = Annotated[str, Option(help="The portal's URL. The key is in PORTAL_KEY.", metavar="URL")]
JobTimeout = Annotated[float, Option(min=0, help="For the whole job.", metavar="SECONDS")]


def _list_rules(is_wanted: bool) -> None:
    if is_wanted:
        for name, rule in RULES.items():
            typer.echo(f"{name:<22}{rule.level:<11}{rule.fix}")
        raise typer.Exit


@commands.command()
def check(
    target: Target = None,
    call: Annotated[str, Option(help="The one tool to call.", metavar="NAME")] = "",
    args: Annotated[str, Option(help="Its arguments.", metavar="JSON")] = "",
    fixtures: Annotated[Path | None, Option(help="Also run this suite.", metavar="FILE")] = None,
    strict: Annotated[bool, Option("--strict", help="A warning fails.")] = False,
    oauth: Annotated[
        bool, Option("--oauth", help="Grade OAuth discovery, even if the server lets you in.")
    ] = False,
    ignore: Annotated[list[str] | None, Option(help="Repeat for more.", metavar="RULE")] = None,
    baseline: Annotated[
        Path | None, Option(help="Fail on a breaking change since this file.", metavar="FILE")
    ] = None,
    update_baseline: Annotated[
        bool, Option("--update-baseline", help="Accept the changes, and write the file.")
    ] = False,
    image: Image = "",
    header: Header = None,
    env: Env = None,
    env_file: EnvFile = None,
    sandbox: Sandboxed = False,
    sandbox_read: SandboxRead = None,
    sandbox_write: SandboxWrite = None,
    sandbox_network: SandboxNetwork = False,
    var: Var = None,
    timeout: Timeout = 30,
    wait: Wait = 0,
    junit: Junit = None,
    as_json: AsJson = False,
    debug: Debug = False,
    rules: Annotated[
        bool, Option("--rules", help="List the rules.", callback=_list_rules, is_eager=True)
    ] = False,
) -> None:
    """Check that a server speaks the protocol. Needs no portal."""
    with output.refusals_as_wrong_usage():
        options = local.read_check_options(call, args, ignore or [], strict=strict, oauth=oauth)
    common = local.CommonOptions(
        target=target or [],
        image=image,
        header=header or [],
        env=env or [],
        env_file=env_file or [],
        sandbox=local.sandbox_of(sandbox, sandbox_read, sandbox_write, sandbox_network),
        var=var or [],
        timeout=timeout,
        wait=wait,
        junit=junit,
        as_json=as_json,
        debug=debug,
    )
    local.execute(common, options, fixtures, baseline, updates_baseline=update_baseline)


@suites.command("run")
def run_suite(
    file: Annotated[Path, Argument(help="A suite, in JSON or YAML.", show_default=False)],
    target: Target = None,
    var: Var = None,
    model: Annotated[
        list[str] | None, Option(help="For ask cases. Repeat it to compare.", metavar="NAME")
    ] = None,
    model_url: Annotated[
        str, Option(help="An OpenAI-compatible API. Its key is in OPENAI_API_KEY.", metavar="URL")
    ] = "",
    recording: Annotated[
        Path | None, Option(help="Answers a model's calls that are not run.", metavar="FILE")
    ] = None,
    allow_destructive: Annotated[
        bool, Option("--allow-destructive", help="Let a model run tools that are not read-only.")
    ] = False,
    image: Image = "",
    header: Header = None,
    env: Env = None,
    env_file: EnvFile = None,
    sandbox: Sandboxed = False,
    sandbox_read: SandboxRead = None,
    sandbox_write: SandboxWrite = None,
    sandbox_network: SandboxNetwork = False,
    timeout: Timeout = 30,
    wait: Wait = 0,
    junit: Junit = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Run a suite file against a server. Needs no portal."""
    common = local.CommonOptions(
        target=target or [],
        image=image,
        header=header or [],
        env=env or [],
        env_file=env_file or [],
        sandbox=local.sandbox_of(sandbox, sandbox_read, sandbox_write, sandbox_network),
        var=var or [],
        timeout=timeout,
        wait=wait,
        junit=junit,
        as_json=as_json,
        debug=debug,
    )
    ask_options = AskOptions(model or [], model_url, recording, allow_destructive)
    local.execute(common, check_options=None, suite_file=file, ask_options=ask_options)


@commands.command()
def fuzz(
    target: Target = None,
    tool: Annotated[
        list[str] | None, Option(help="Fuzz only these, even if they write.", metavar="GLOB")
    ] = None,
    examples: Annotated[
        int, Option(min=1, max=fuzz_run.MAX_EXAMPLES, help="Inputs of each kind, for each tool.")
    ] = fuzz_run.DEFAULT_EXAMPLES,
    seed: Annotated[
        int | None, Option(min=0, max=fuzz_run.MAX_SEED, help="Repeats an earlier run's inputs.")
    ] = None,
    save: Annotated[
        Path | None, Option(help="Add the findings to this suite file.", metavar="FILE")
    ] = None,
    strict: Annotated[
        bool, Option("--strict", help="A schema that cannot be generated from fails.")
    ] = False,
    ignore: Annotated[
        list[str] | None, Option(help="A kind of fault. Repeat for more.", metavar="KIND")
    ] = None,
    image: Image = "",
    header: Header = None,
    env: Env = None,
    env_file: EnvFile = None,
    sandbox: Sandboxed = False,
    sandbox_read: SandboxRead = None,
    sandbox_write: SandboxWrite = None,
    sandbox_network: SandboxNetwork = False,
    timeout: Timeout = 30,
    wait: Wait = 0,
    junit: Junit = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Call a server's read-only tools with generated arguments. Needs no portal."""
    with output.refusals_as_wrong_usage():
        ignored = fuzzing.read_ignored(ignore or [])
    seed = fuzz_run.new_seed() if seed is None else seed
    common = local.CommonOptions(
        target=target or [],
        image=image,
        header=header or [],
        env=env or [],
        env_file=env_file or [],
        sandbox=local.sandbox_of(sandbox, sandbox_read, sandbox_write, sandbox_network),
        var=[],
        timeout=timeout,
        wait=wait,
        junit=junit,
        as_json=as_json,
        debug=debug,
    )
    fuzzing.fuzz(common, fuzz_run.Options(tool or [], examples, seed, ignored, strict), save)


@commands.command()
def mock(
    file: Annotated[Path, Argument(help="A bundle's recording.", show_default=False)],
    port: Annotated[
        int | None,
        Option(
            min=0, max=65535, help="Serve /mcp on loopback, and not stdio. 0 takes a free port."
        ),
    ] = None,
) -> None:
    """Serve a recording as an MCP server. Needs no portal."""
    with output.refusals_as_wrong_usage():
        recording = inputs.read_recording_file(file)
    # Imported here, since no other command needs the SDK's server.
    from portal.cli.mock import serve_mock

    serve_mock(recording, port)


@suites.command("start")
def start_suite(
    suite_id: Annotated[int, Argument(metavar="ID", min=1, help="Its page shows it.")],
    portal: Portal,
    timeout: JobTimeout = 1800,
    junit: Junit = None,
    as_json: AsJson = False,
) -> None:
    """Run a suite that a portal keeps, and wait for it."""
    remote.start_suite(suite_id, portal, timeout, junit, as_json)


@commands.command()
def sync(
    bundle: Annotated[str, Argument(help="A bundle's ID.")],
    portal: Portal,
    timeout: JobTimeout = 900,
) -> None:
    """Have a portal sync a bundle, and wait for it."""
    remote.sync(bundle, portal, timeout)
