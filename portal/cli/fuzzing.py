"""`toolwharf fuzz`: fuzzing a server from this machine, and saving the findings as a suite."""

from pathlib import Path
from typing import NoReturn

from portal.cli import inputs, local, output
from registry.lib import yamltext
from testbench.fuzzing.faults import KINDS
from testbench.fuzzing.findings import Finding
from testbench.fuzzing.run import Fuzzer, Options
from testbench.fuzzing.servers import BareServer
from testbench.refusals import Refused
from testbench.suites import files
from testbench.suites.reports import Result


def read_ignored(texts: list[str]) -> set[str]:
    ignored = inputs.parse_names(texts)
    if unknown := ignored - set(KINDS):
        raise Refused(f"{min(unknown)} is not a kind of fault. Use one of: {', '.join(KINDS)}.")
    return ignored


def fuzz(common: local.CommonOptions, options: Options, save: Path | None) -> NoReturn:
    with output.refusals_as_wrong_usage():
        reporter = output.Reporter(common.junit, as_json=common.as_json)
        server, _ = local.prepare(common, reporter)
        # Read first, so that a broken file is noticed before the run.
        saved_text = _read_suite(save) if save else ""
    findings: list[Finding] = []

    def report(result: Result, found: list[Finding]) -> None:
        reporter.report(result)
        findings.extend(found)

    fuzzer = Fuzzer(BareServer(server), options, reporter.redactor, report, reporter.show_progress)
    with output.refusals_as_wrong_usage():
        try:
            local.run_against(server, fuzzer.run(), reporter)
        finally:
            # Also after Ctrl-C, since a finding may have taken long.
            if save and findings:
                _save(save, saved_text, findings)
    reporter.finish(local.target_name(common, server))


def _read_suite(path: Path) -> str:
    if not path.exists():
        if not path.parent.is_dir():
            raise Refused(f"--save {path}: There is no folder {path.parent}.")
        return ""
    text = inputs.read_text(path)
    if text.strip():
        local.read_suite(path, text)
    return text


def _save(path: Path, text: str, findings: list[Finding]) -> None:
    """Add to the file, which keeps its own cases."""
    for finding in findings:
        case = finding.as_case()
        if not text.strip() and path.suffix in (".yaml", ".yml"):
            text = yamltext.dump({finding.case_name: case})
        elif not files.name_of_same_case(text, finding.case_name, case):
            text = files.with_case(text, files.unused_name(text, finding.case_name), case)
    try:
        path.write_text(text, "utf-8")
    except OSError as error:
        raise Refused(f"--save {path}: {error.strerror}.") from None
    output.print_line(f"{path} has a case for each finding.", err=True)
