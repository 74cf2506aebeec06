"""Exporting a company, and importing that file again."""

import time
from statistics import median

from tests.benchmarks.rounds import mirrored
from tests.benchmarks.scale import changes

MAX_FACTOR = 12
ROUNDS = 3
# Timed inside the process, since the command's start would hide most of the small export.
TIME_EXPORT = f"""
import timeit
from registry.transfer.exporting import export
print(*timeit.repeat(export, "gc.enable()", repeat={ROUNDS}, number=1))
"""


def measure(run):
    exports = [median(map(float, site.run_python(TIME_EXPORT).split())) for site in run.sites]
    files = {site: site.portal.output_of("export") for site in run.sites}
    imports = {site: [] for site in run.sites}
    for number in range(ROUNDS):
        for site in mirrored(run.sites, number):
            started = time.perf_counter()
            outcome = changes.import_file(site, files[site])
            imports[site].append(time.perf_counter() - started)
            assert len(outcome["skipped"]) == len(site.company.bundles), outcome["updated"]
    report = run.report
    report.heading("Configuration in git", "small", "large")
    report.at_most_times("Export, without the command's start", *exports, "s", MAX_FACTOR)
    medians = map(median, imports.values())
    report.at_most_times("An import that changes nothing", *medians, "s", MAX_FACTOR)
