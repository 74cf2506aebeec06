"""A small company beside one ten times as large, on both databases. See docs/performance.md.

    python -m tests.benchmarks.scale [--database sqlite] [--only PART...] [--keep FOLDER]

It runs on Linux, and sends load to loopback alone. A call, a page or a stream that fails stops it.
The comparison with FastMCP's proxy and with another release's rate is in tests.benchmarks.gateway.
"""

import argparse
import os
import platform
import resource
import sys
from contextlib import ExitStack
from pathlib import Path

from tests import plugin
from tests.benchmarks.scale.parts import (
    calls,
    cleanup,
    cpu,
    demo,
    idle,
    pages,
    streams,
    syncs,
    transfer,
    waits,
)
from tests.benchmarks.scale.report import Report, say
from tests.benchmarks.scale.run import Run
from tests.benchmarks.scale.storage import Storage, read_or_make_identity
from tests.support.processes import is_listening, listening

DATABASES = ("sqlite", "postgresql")
# In the order in which they run. The first two have the machine to themselves, and those that add
# or delete records come after the pages.
PARTS = {
    "demo": demo,
    "syncs": syncs,
    "streams": streams,
    "cpu": cpu,
    "pages": pages,
    "transfer": transfer,
    "idle": idle,
    "calls": calls,
    "waits": waits,
    "cleanup": cleanup,
}
# A smaller company would lack some kind of caller, and a larger one would exhaust local ports.
MIN_SCALE, MAX_SCALE = 0.02, 3
# Beside one for each stream.
SPARE_DESCRIPTORS = 1000


def read_options():
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks.scale",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--database", choices=DATABASES, help="Without it, both.")
    add("--only", nargs="+", choices=PARTS, default=list(PARTS), help="Run only these parts.")
    add("--scale", type=float, default=1, help="Multiplies both sizes. 0.04 is a quick trial.")
    add("--keep", type=Path, metavar="FOLDER", help="Keep the seeded companies for later runs.")
    add("--against", type=Path, metavar="TOOLWHARF", help="Measure this command's waits too.")
    add("--rounds", type=int, default=4, help="The rounds of calls.")
    add("--seconds", type=float, default=3, help="Each portal's time in a round of calls.")
    options = parser.parse_args()
    if not MIN_SCALE <= options.scale <= MAX_SCALE:
        parser.error(f"--scale must be from {MIN_SCALE} to {MAX_SCALE}.")
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be above 0.")
    if options.against:
        if not options.against.is_file():
            parser.error(f"--against: there is no command {options.against}.")
        options.against = str(options.against.absolute())
    return options


def raise_descriptor_limit(companies):
    needed = sum(len(company.callers) for company in companies) + SPARE_DESCRIPTORS
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < needed:
        sys.exit(f"The streams need {needed} file descriptors, and the hard limit is {hard}.")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def run_parts(run):
    raise_descriptor_limit(run.companies)
    for name, part in PARTS.items():
        if name in run.options.only:
            say(f"Part: {name}")
            part.measure(run)
            run.check()


def main():
    options = read_options()
    report = Report()
    print(f"Python {platform.python_version()} on {os.cpu_count()} cores of {platform.machine()}")
    with ExitStack() as stack:
        scratch = plugin.isolate(stack)
        kept_folder = (options.keep or scratch).absolute()
        kept_folder.mkdir(parents=True, exist_ok=True)
        port, salt = read_or_make_identity(kept_folder)
        if is_listening(port):
            sys.exit(f"The upstream's port {port} is taken. Does another run use {kept_folder}?")
        upstream = [sys.executable, "-m", "tests.benchmarks.scale.upstream", str(port)]
        stack.enter_context(listening(upstream, port))
        for database in [options.database] if options.database else DATABASES:
            report.database = database
            with (
                Storage(database, kept_folder, scratch, salt) as storage,
                Run(options, storage, report, f"http://127.0.0.1:{port}", salt) as run,
            ):
                print(*(f"{each.name.title()}: {each}" for each in run.companies), sep="\n")
                print("The model is loaded. Seeded tools' vectors are sums of their words'.")
                run_parts(run)
    report.summary()
    say("Done")


if __name__ == "__main__":
    main()
