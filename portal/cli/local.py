"""`check` and `suite run`, and what `fuzz` shares with them: testing a server with no portal."""

import os
import shlex
from collections.abc import Coroutine
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from portal.cli import inputs, output
from portal.cli.baseline import Baseline
from portal.cli.evaluating import AskOptions, Evaluator
from portal.config.stdio import read_sandbox_host
from registry.lib import addresses, jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.ordinary_values import is_ordinary
from registry.lib.references import REFERENCE
from registry.outbound.sandbox.mounts import real_path
from registry.outbound.sandbox.settings import Sandbox, trial_home
from registry.secrets.redaction import Redactor
from registry.transports.endpoints import RemoteEndpoint
from testbench.checker.check import check
from testbench.checker.grading import Options
from testbench.checker.rules import IGNORABLE
from testbench.raw_client.servers import ServerSpec
from testbench.refusals import Refused
from testbench.suites.cases import Case, read_cases
from testbench.suites.running import run_suite
from testbench.variables import Variables

# A day. A longer time is surely a mistake.
MAX_OPTION_SECONDS = 86_400


@dataclass(frozen=True)
class CommonOptions:
    """The options that all three commands have."""

    target: list[str]
    image: str
    header: list[str]
    env: list[str]
    env_file: list[Path]
    sandbox: JsonObject | None
    var: list[str]
    timeout: float
    wait: float
    junit: Path | None
    as_json: bool
    debug: bool


def sandbox_of(
    is_chosen: bool, read: list[Path] | None, write: list[Path] | None, network: bool
) -> JsonObject | None:
    """Make the sandbox's settings. Any one of its options turns it on."""
    if not (is_chosen or read or write or network):
        return None
    return {
        "read": [str(path.absolute()) for path in read or []],
        "write": [str(path.absolute()) for path in write or []],
        "network": network,
    }


def read_check_options(
    call: str, args: str, ignore: list[str], *, strict: bool, oauth: bool
) -> Options:
    """Read the options that only `check` has."""
    if args and not call:
        raise Refused("--args needs --call.")
    try:
        arguments = jsontext.parse(args or "{}")
    except jsontext.InvalidJson as error:
        raise Refused(f"--args is {error}.") from None
    if not isinstance(arguments, dict):
        raise Refused("--args must be a JSON object.")
    ignored = inputs.parse_names(ignore)
    if unknown := ignored - set(IGNORABLE):
        raise Refused(
            f"{min(unknown)} is not a rule that can be ignored. `--rules` lists the rules."
        )
    return Options(call, arguments, strict, ignored, checks_oauth=oauth)


def execute(
    common: CommonOptions,
    check_options: Options | None,
    suite_file: Path | None,
    baseline_file: Path | None = None,
    *,
    updates_baseline: bool = False,
    ask_options: AskOptions | None = None,
) -> NoReturn:
    """Check the server if there are options for that, run the suite if there is one, and exit."""
    with output.refusals_as_wrong_usage():
        reporter = output.Reporter(common.junit, as_json=common.as_json)
        baseline = _read_baseline(baseline_file, updates=updates_baseline)
        suite_text = inputs.read_text(suite_file) if suite_file else ""
        cases = read_suite(suite_file, suite_text) if suite_file else []
        server, variables = prepare(common, reporter, suite_text)
        if check_options and check_options.checks_oauth and server.endpoint is None:
            raise Refused("--oauth needs a URL as the target.")
        evaluator = None
        if any(case.kind != "request" for case in cases):
            evaluator = Evaluator(cases, ask_options or AskOptions(), reporter)

    async def test_server() -> None:
        try:
            if check_options:
                await _run_check(server, check_options, baseline, reporter)
            if cases:
                await run_suite(
                    server,
                    cases,
                    variables,
                    reporter.report,
                    evaluate=evaluator.run if evaluator else None,
                    on_start=reporter.show_progress,
                )
        finally:
            if evaluator:
                await evaluator.close()

    run_against(server, test_server(), reporter)
    reporter.finish(target_name(common, server) if check_options else str(suite_file))


def prepare(
    common: CommonOptions, reporter: output.Reporter, suite_text: str = ""
) -> tuple[ServerSpec, Variables]:
    """Read the server and the suite's variables from the options. The reporter gets the secrets."""
    extra_env = _read_extra_env(common)
    server = _server_of(common, extra_env)
    variables = _variables_of(common, suite_text, os.environ | extra_env)
    env_secrets = {value for name, value in extra_env.items() if not is_ordinary(name, value)}
    reporter.redactor = Redactor(env_secrets | variables.secrets | _secrets_in_target(common))
    if common.debug:
        server = replace(server, trace=reporter.trace)
    return server, variables


def run_against(
    server: ServerSpec, work: Coroutine[Any, Any, None], reporter: output.Reporter
) -> None:
    async def run_and_close() -> None:
        try:
            await work
        finally:
            reporter.end_progress()
            if isinstance(server.endpoint, RemoteEndpoint):
                await server.endpoint.http.close()

    output.run_until_signal(run_and_close())


async def _run_check(
    server: ServerSpec, options: Options, baseline: Baseline | None, reporter: output.Reporter
) -> None:
    examination = await check(server, options, reporter.report)
    if examination and baseline:
        has_failed = any(result.status == "fail" for result in reporter.results)
        result = baseline.compare_or_write(examination, reporter.redactor, has_failed=has_failed)
        reporter.report(result)


def target_name(common: CommonOptions, server: ServerSpec) -> str:
    if common.image:
        return common.image
    if server.endpoint:
        return addresses.masked(common.target[0])
    return shlex.join(server.command)


def _read_baseline(path: Path | None, *, updates: bool) -> Baseline | None:
    if path is not None:
        return Baseline(path, updates=updates)
    if updates:
        raise Refused("--update-baseline needs --baseline.")
    return None


def read_suite(path: Path, suite_text: str) -> list[Case]:
    try:
        return read_cases(suite_text)
    except Refused as refusal:
        raise Refused(f"{path}: {refusal}") from None


def _read_extra_env(common: CommonOptions) -> dict[str, str]:
    """Read the variables of --env-file and --env. A later one takes precedence."""
    env: dict[str, str] = {}
    for path in common.env_file:
        env |= inputs.read_env_file(path)
    return env | inputs.parse_pairs(common.env, "--env")


def _server_of(common: CommonOptions, extra_env: dict[str, str]) -> ServerSpec:
    endpoint = inputs.endpoint_of(common.target, common.header)
    if endpoint:
        command = []
    elif common.image:
        command = common.target
    else:
        command = inputs.command_of(common.target)
    if endpoint and common.image:
        raise Refused("Give a URL or --image, not both.")
    if not (endpoint or common.image or (command and command[0])):
        raise Refused("Give a target: a URL, --image NAME, or -- COMMAND.")
    if common.image.startswith("-"):
        raise Refused("--image takes an image's name.")
    if not (0 < common.timeout <= MAX_OPTION_SECONDS and 0 <= common.wait <= MAX_OPTION_SECONDS):
        raise Refused(
            "--timeout must be above 0, and --wait at least 0. Neither can be more than a day."
        )
    server = ServerSpec(
        endpoint,
        command,
        common.image,
        os.environ | extra_env,
        list(extra_env),
        seconds=common.timeout,
        start_seconds=common.wait,
    )
    return _in_sandbox(server, common.sandbox, extra_env) if common.sandbox else server


def _in_sandbox(server: ServerSpec, members: JsonObject, env: dict[str, str]) -> ServerSpec:
    if server.endpoint or server.image:
        raise Refused("A sandbox is for a command, and not for a URL or --image.")
    sandbox = Sandbox.of(members, trial_home(server.command))
    here = Path.cwd()
    is_listed = any(here.is_relative_to(real_path(each)) for each in sandbox.read + sandbox.write)
    stdio = replace(server.stdio, sandbox_host=read_sandbox_host(os.environ))
    return replace(
        server, env=env, cwd=str(here) if is_listed else "", sandbox=sandbox, stdio=stdio
    )


def _variables_of(common: CommonOptions, suite_text: str, env: dict[str, str]) -> Variables:
    """Collect the suite's variables.

    Those from the environment count as secrets and are redacted, so only the ones that the
    suite names are taken.
    """
    named = {reference[3] for reference in REFERENCE.finditer(suite_text)}
    secrets = {f"env.{name}": value for name, value in env.items() if f"env.{name}" in named}
    sources = "from --var, from the environment, or saved by an earlier case"
    return Variables(inputs.parse_pairs(common.var, "--var"), secrets, sources)


def _secrets_in_target(common: CommonOptions) -> set[str]:
    """Find the secrets in the headers and in the URL."""
    secrets = set()
    for name, value in inputs.parse_headers(common.header).items():
        if not is_ordinary(name, value):
            # Also without its scheme, as in "Bearer TOKEN".
            secrets |= {value, value.partition(" ")[2]}
    if common.target and not addresses.url_problem(common.target[0]):
        secrets.update(addresses.secrets_in(common.target[0]))
    return secrets
