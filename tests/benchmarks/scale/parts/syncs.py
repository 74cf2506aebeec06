"""Importing a company's bundles and routes into an empty portal, and their first syncs."""

import json
import time
from contextlib import ExitStack

from tests.benchmarks.scale import changes

MAX_FACTOR = 12


def measure(run):
    small, large = (_import_and_sync(run, company) for company in run.companies)
    run.report.heading("Into an empty portal", "small", "large")
    for what in small:
        run.report.at_most_times(what, small[what], large[what], "s", MAX_FACTOR)
    run.report.note("The model embeds the new tools meanwhile. Its end is not waited for.")


def _import_and_sync(run, company):
    with ExitStack() as stack:
        site = run.empty_site(stack)
        content = json.dumps(company.configuration())
        started = time.perf_counter()
        outcome = changes.import_file(site, content)
        imported = time.perf_counter()
        site.wait_for_syncs()
        synced = time.perf_counter()
        assert len(outcome["created"]) == len(company.bundles)
        assert not site.portal.sql("SELECT bundle_id FROM registry_bundle WHERE tool_count = 0")
        site.check()
    return {
        "Import": imported - started,
        # Syncs may begin before the import has ended.
        "First syncs, from the start of the import": synced - started,
    }
