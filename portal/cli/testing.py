"""The commands for testing servers: `check`, `suite`, `fuzz`, `mock` and `sync`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from portal.cli import fuzzing, inputs, local, output, remote
from portal.cli.evaluating import AskOptions
from testbench.checker.rules import RULES
from testbench.fuzzing import run as fuzz_run
from testbench.fuzzing.faults import KINDS as FAULT_KINDS

commands = typer.Typer()
suites = typer.Typer(help="Run suites, which are sets of tests for a server.", no_args_is_help=True)
commands.add_typer(suites, name="suite")

Target = Annotated[
    list[str] | None,
    Argument(
        help="The server's URL, or -- and then the command that starts it.", show_default=False
    ),
]
Image = Annotated[
    str, Option(help="Start the server from this image, with `docker run -i --rm`.", metavar="NAME")
]
Header = Annotated[
    list[str] | None,
    Option(help="An HTTP header to send to a URL. Can be repeated.", metavar="'Name: value'"),
]
Env = Annotated[
    list[str] | None,
    Option(
        help="An environment variable for the server or the suite. Can be repeated.",
        metavar="NAME=VALUE",
    ),
]
EnvFile = Annotated[
    list[Path] | None,
    Option(help="Read environment variables from this file of NAME=VALUE lines.", metavar="FILE"),
]
Sandboxed = Annotated[
    bool,
    Option(
        "--sandbox",
        help="Run the command in a sandbox. It gets no network, none of your folders, "
        "and only the variables of --env and --env-file.",
    ),
]
SandboxRead = Annotated[
    list[Path] | None,
    Option(help="Use the sandbox, and let it read this folder. Can be repeated.", metavar="FOLDER"),
]
SandboxWrite = Annotated[
    list[Path] | None,
    Option(
        help="Use the sandbox, and let it write to this folder. Can be repeated.", metavar="FOLDER"
    ),
]
SandboxNetwork = Annotated[
    bool,
    Option(
        "--sandbox-network",
        help="Use the sandbox, and give it the network, as npx and uvx need for a download. "
        "That includes this machine's loopback.",
    ),
]
Var = Annotated[
    list[str] | None,
    Option(help="Set a {{variable}} of the suite. Can be repeated.", metavar="NAME=VALUE"),
]
Timeout = Annotated[float, Option(help="How long to wait for each answer.", metavar="SECONDS")]
Wait = Annotated[
    float, Option(help="Extra time to give a server that is still starting.", metavar="SECONDS")
]
Junit = Annotated[
    Path | None, Option(help="Also write the results to this file, as JUnit XML.", metavar="FILE")
]
AsJson = Annotated[
    bool, Option("--json", help="Print the results as one JSON object, and nothing else.")
]
Debug = Annotated[
    bool, Option("--debug", help="Print every message and the server's stderr, on stderr.")
]
Portal = Annotated[
    str, Option(help="The portal's URL. Put a key for it into PORTAL_KEY.", metavar="URL")
]
JobTimeout = Annotated[
    float, Option(min=0, help="How long to wait for it to end.", metavar="SECONDS")
]


def _list_rules(is_wanted: bool) -> None:
    if is_wanted:
        for name, rule in RULES.items():
            typer.echo(f"{name:<22}{rule.level:<11}{rule.fix}")
        raise typer.Exit


@commands.command()
def check(
    target: Target = None,
    call: Annotated[
        str, Option(help="Call this tool once. Without this, no tool is called.", metavar="NAME")
    ] = "",
    args: Annotated[str, Option(help="The arguments for the tool of --call.", metavar="JSON")] = "",
    fixtures: Annotated[
        Path | None, Option(help="Also run the tests in this suite file.", metavar="FILE")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Count a warning as a failure.")] = False,
    oauth: Annotated[
        bool, Option("--oauth", help="Grade OAuth discovery, even if the server lets you in.")
    ] = False,
    ignore: Annotated[
        list[str] | None, Option(help="Leave this rule out. Can be repeated.", metavar="RULE")
    ] = None,
    baseline: Annotated[
        Path | None,
        Option(
            help="Compare what the server offers with this file, and fail on a breaking change. "
            "A missing file is written.",
            metavar="FILE",
        ),
    ] = None,
    update_baseline: Annotated[
        bool,
        Option("--update-baseline", help="Accept the changes, and write the baseline file again."),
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
        bool,
        Option(
            "--rules",
            help="List the rules that are checked, and exit.",
            callback=_list_rules,
            is_eager=True,
        ),
    ] = False,
) -> None:
    """Check that an MCP server follows the protocol. Needs no portal."""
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
    file: Annotated[Path, Argument(help="The suite file, in JSON or YAML.", show_default=False)],
    target: Target = None,
    var: Var = None,
    model: Annotated[
        list[str] | None,
        Option(
            help="The language model for the suite's ask cases. Repeat it to compare models.",
            metavar="NAME",
        ),
    ] = None,
    model_url: Annotated[
        str,
        Option(
            help="The model's OpenAI-compatible API, if it is not OpenAI's own. "
            "Put its key into OPENAI_API_KEY.",
            metavar="URL",
        ),
    ] = "",
    recording: Annotated[
        Path | None,
        Option(
            help="Answer a model's calls of tools that are not read-only from this recording.",
            metavar="FILE",
        ),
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
        list[str] | None,
        Option(
            help="Fuzz only the tools that match, even if they are not read-only. Can be repeated.",
            metavar="GLOB",
        ),
    ] = None,
    examples: Annotated[
        int,
        Option(
            min=1,
            max=fuzz_run.MAX_EXAMPLES,
            help="The most inputs of each kind (valid, boundary, invalid) for a tool.",
        ),
    ] = fuzz_run.DEFAULT_EXAMPLES,
    seed: Annotated[
        int | None,
        Option(
            min=0,
            max=fuzz_run.MAX_SEED,
            help="Send the same inputs as the earlier run that had this seed.",
        ),
    ] = None,
    save: Annotated[
        Path | None,
        Option(help="Add a test for each fault that is found to this suite file.", metavar="FILE"),
    ] = None,
    strict: Annotated[
        bool,
        Option(
            "--strict",
            help="Fail a tool for whose schema no inputs can be generated, instead of skipping it.",
        ),
    ] = False,
    ignore: Annotated[
        list[str] | None,
        Option(
            help=f"Do not report this kind of fault: {', '.join(FAULT_KINDS)}. Can be repeated.",
            metavar="KIND",
        ),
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
    file: Annotated[
        Path,
        Argument(help="A recording, from History in the portal's Test Bench.", show_default=False),
    ],
    port: Annotated[
        int | None,
        Option(
            min=0,
            max=65535,
            help="Serve over HTTP at this port of 127.0.0.1, instead of on stdio. "
            "0 takes any free port.",
        ),
    ] = None,
) -> None:
    """Run an MCP server that answers from recorded calls. Needs no portal."""
    with output.refusals_as_wrong_usage():
        recording = inputs.read_recording_file(file)
    # Imported here, since no other command needs the SDK's server.
    from portal.cli.mock import serve_mock

    serve_mock(recording, port)


@suites.command("start")
def start_suite(
    suite_id: Annotated[
        int,
        Argument(
            metavar="ID", min=1, help="The suite's ID, which its page in the Test Bench shows."
        ),
    ],
    portal: Portal,
    timeout: JobTimeout = 1800,
    junit: Junit = None,
    as_json: AsJson = False,
) -> None:
    """Run a suite that is stored in a portal, and wait for its results."""
    remote.start_suite(suite_id, portal, timeout, junit, as_json)


@commands.command()
def sync(
    bundle: Annotated[
        str,
        Argument(help="The ID of a bundle, which is a server that is registered in the portal."),
    ],
    portal: Portal,
    timeout: JobTimeout = 900,
) -> None:
    """Have a portal read a bundle's tools again, and wait for the result."""
    remote.sync(bundle, portal, timeout)
