"""Checking a server, or running a suite file against it, from this machine."""

import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from portal.cli import inputs, output
from portal.cli.baseline import Baseline
from registry.lib import addresses, jsontext
from registry.secrets.redaction import Redactor
from testbench.checker.check import check
from testbench.checker.grading import Options
from testbench.checker.rules import IGNORABLE
from testbench.raw_client.servers import Server
from testbench.refusals import Refused
from testbench.suites.cases import Case, read_cases
from testbench.suites.running import run_suite
from testbench.variables import REFERENCE, Variables


@dataclass(frozen=True)
class Given:
    """The options that both commands have."""

    target: list[str]
    image: str
    header: list[str]
    env: list[str]
    env_file: list[Path]
    var: list[str]
    timeout: float
    wait: float
    junit: Path | None
    as_json: bool
    debug: bool


def check_options(call: str, args: str, ignore: list[str], *, strict: bool) -> Options:
    if args and not call:
        raise Refused("--args needs --call.")
    try:
        arguments = jsontext.parse(args or "{}")
    except jsontext.InvalidJson as error:
        raise Refused(f"--args is {error}.") from None
    if not isinstance(arguments, dict):
        raise Refused("--args must be a JSON object.")
    ignored = {rule.strip() for text in ignore for rule in text.split(",")}
    if unknown := ignored - set(IGNORABLE):
        raise Refused(f"{min(unknown)} is no rule that can be ignored. `--rules` lists them.")
    return Options(call, arguments, strict, ignored)


def execute(
    given: Given,
    options: Options | None,
    suite_file: Path | None,
    baseline_file: Path | None = None,
    *,
    updates_baseline: bool = False,
) -> NoReturn:
    with output.usage():
        out = output.Output(given.junit, as_json=given.as_json)
        baseline = _baseline(baseline_file, updates=updates_baseline)
        source = inputs.read_text(suite_file) if suite_file else ""
        cases = _cases(suite_file, source) if suite_file else []
        own_env = {k: v for path in given.env_file for k, v in inputs.read_env_file(path).items()}
        own_env |= inputs.pairs(given.env, "--env")
        server = _server(given, own_env)
        variables = _variables(given, source, dict(server.env))
        secrets = {*own_env.values(), *variables.secrets, *_secrets_of(given)}
        out.redactor = Redactor(secrets)
    server = replace(server, trace=out.trace) if given.debug else server

    async def work() -> None:
        try:
            if options:
                exam = await check(server, options, out.report)
                if exam and baseline:
                    is_sound = all(result.status != "fail" for result in out.results)
                    out.report(baseline.judge(exam, out.redactor, is_sound=is_sound))
            if cases:
                await run_suite(server, cases, variables, out.report)
        finally:
            if http := getattr(server.wire, "http", None):
                await http.close()

    output.run(work())
    where = addresses.masked(given.target[0]) if server.wire else shlex.join(server.command)
    out.finish(given.image or where if options else str(suite_file))


def _baseline(path: Path | None, *, updates: bool) -> Baseline | None:
    if path is None and updates:
        raise Refused("--update-baseline needs --baseline.")
    if path is None:
        return None
    return Baseline(path, updates=updates)


def _cases(path: Path, source: str) -> list[Case]:
    try:
        return read_cases(source)
    except Refused as refusal:
        raise Refused(f"{path}: {refusal}") from None


def _server(given: Given, own_env: dict[str, str]) -> Server:
    wire = inputs.wire_to(given.target, given.header)
    command = [] if wire else given.target if given.image else inputs.command_of(given.target)
    if wire and given.image:
        raise Refused("Give a URL or --image, not both.")
    if not (wire or given.image or (command and command[0])):
        raise Refused("Give a target: a URL, --image NAME, or -- COMMAND.")
    if given.image.startswith("-"):
        raise Refused("--image takes an image's name.")
    if not (0 < given.timeout <= 86_400 and 0 <= given.wait <= 86_400):
        raise Refused("--timeout must be above 0, --wait 0 or more, and neither over a day.")
    env, passed_on = os.environ | own_env, list(own_env)
    return Server(
        wire, command, given.image, env, passed_on, seconds=given.timeout, start_seconds=given.wait
    )


def _variables(given: Given, source: str, env: dict[str, str]) -> Variables:
    """Of the environment, only what the suite names: the rest must not be redacted."""
    named = {found[3] for found in REFERENCE.finditer(source)}
    secret = {f"env.{name}": value for name, value in env.items() if f"env.{name}" in named}
    where = "from --var, from the environment, or saved by an earlier case"
    return Variables(inputs.pairs(given.var, "--var"), secret, where)


def _secrets_of(given: Given) -> set[str]:
    values = inputs.headers(given.header).values()
    is_url = given.target and not addresses.url_problem(given.target[0])
    in_url = addresses.secrets_in(given.target[0]) if is_url else set()
    return {*values, *(value.partition(" ")[2] for value in values), *in_url}
