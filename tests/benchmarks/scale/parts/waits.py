"""The longest that a small call waits while the large company's portal does something else."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from statistics import median

from tests.benchmarks.mcp_load import REQUEST_TIMEOUT_S
from tests.benchmarks.scale import changes, usage
from tests.benchmarks.scale.probe import probing
from tests.benchmarks.scale.report import say
from tests.benchmarks.scale.run import LARGE_FACTOR
from tests.benchmarks.scale.seeding import SCRIPTS
from tests.benchmarks.scale.sites import Site, wait_until_quiet
from tests.benchmarks.scale.tools import exposed_names
from tests.benchmarks.scale.upstream import LARGE_RESULT, LARGE_RESULT_BYTES

MAX_FACTOR = 20
MAX_SHARE_OF_OTHER = 0.1
REPEATS = 3
ALONE_SECONDS = 3
# Long enough for every process to notice a change.
AFTERMATH_SECONDS = 0.6
# The probe alone keeps a portal less busy than this.
PROBED_SHARE = 0.6
RENAMED_ONE_IN = 10
# Release 1 stalls for good at 512 connected callers, and for minutes at a hundred.
OTHER_STREAMS = 20
OTHER_SECONDS = 15


def _edit(site):
    return partial(changes.rename_bundle, site, site.company.reviewed_bundle)


def _publish(site):
    return partial(changes.publish, site, changes.hold_change(site))


def _refresh_token(site):
    return partial(changes.refresh_token, site, site.company.callers_of_kind("token")[-1])


def _import(site):
    content = changes.file_with_renamed_bundles(site.company, RENAMED_ONE_IN)
    return partial(changes.import_file, site, content)


def _large_result(site):
    def call():
        reply = site.call(site.company.callers[0], LARGE_RESULT)
        assert len(reply) >= LARGE_RESULT_BYTES, reply[:500]

    return call


# Each function prepares its activity, and returns it.
ACTIVITIES = {
    "An edit of a popular bundle": _edit,
    "A publish of a popular bundle": _publish,
    "A token refresh": _refresh_token,
    "An import that renames a tenth of the bundles": _import,
    "A 30 MiB result of JSON rows": _large_result,
}


def measure(run):
    others = _measure_other_release(run) if run.options.against else {}
    _, site = run.connected_sites()
    with _probing(site) as alone:
        time.sleep(ALONE_SECONDS)
    with site.on_schedule(), _probing(site) as on_schedule:
        time.sleep(ALONE_SECONDS)
    usual = median(alone)
    report = run.report
    report.heading("A small call's longest wait, large company", "median alone", "longest")
    report.line("Nothing else", usual, max(alone), "ms")
    report.line("Scheduled syncs and health checks", usual, max(on_schedule), "ms")
    memory = {}
    for what, prepare in ACTIVITIES.items():
        before = site.resident_mib()
        usage.forget_peak(site.portal.server.pid)
        waits = sorted(_longest_wait(site, prepare(site)) for _ in range(REPEATS))
        memory[prepare] = before, usage.peak_resident_mib(site.portal.server.pid)
        limit = MAX_FACTOR * usual
        target = f"at most {MAX_FACTOR} x"
        details = f"    the median of {', '.join(f'{wait:,.0f}' for wait in waits)} ms"
        if what in others:
            limit = max(limit, MAX_SHARE_OF_OTHER * others[what])
            target += f" or {MAX_SHARE_OF_OTHER * others[what]:,.0f} ms"
            details += f"; the other release: {others[what]:,.0f} ms"
        report.line(what, usual, median(waits), "ms", target=target, is_met=median(waits) <= limit)
        report.note(details)
    if others:
        report.note(
            f"The other release has the same company, but {OTHER_STREAMS} streams and no records."
            f" It does each thing once, and is stopped after {OTHER_SECONDS} s."
        )
    report.heading("The server's memory, large company", "before", "peak")
    report.line("During a 30 MiB result of JSON rows", *memory[_large_result], "MiB")


def _probing(site):
    """Probe as a caller whose route has the popular bundle, with a tool of another bundle."""
    popular = site.company.reviewed_bundle
    team_keys = site.company.callers_of_kind("team key")
    caller = next(caller for caller in team_keys if popular in caller.bundles)
    tool = exposed_names(caller.bundles[0])[0]
    return probing(site.portal.url + caller.path, caller.secret, tool)


def _longest_wait(site, activity):
    wait_until_quiet(site)
    with _probing(site) as waits:
        _act_to_the_end(site, activity)
    assert max(waits) < 1000 * REQUEST_TIMEOUT_S, "A small call got no answer."
    return max(waits)


def _act_to_the_end(site, activity):
    activity()
    time.sleep(AFTERMATH_SECONDS)
    wait_until_quiet(site, share=PROBED_SHARE)


def _measure_other_release(run):
    waits = {}
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        site = None
        for what, prepare in ACTIVITIES.items():
            site = site or _start_other_release(run, stack)
            say(f"At the other release: {what}")
            activity = prepare(site)
            wait_until_quiet(site)
            with _probing(site) as own_waits:
                acting = pool.submit(_act_to_the_end, site, activity)
                with suppress(TimeoutError):
                    acting.result(OTHER_SECONDS)
            waits[what] = max(own_waits)
            if acting.done():
                acting.result()
            else:
                stack.close()
                site = None
    return waits


def _start_other_release(run, stack):
    company = run.new_company("other", run.options.scale * LARGE_FACTOR)
    scripts = [script for script in SCRIPTS if script.stem != "records"]
    portal = run.storage.company_portal(company, run.options.against, scripts)
    site = stack.enter_context(Site(portal, company)).start()
    site.connect(company.callers_of_kind("team key")[:OTHER_STREAMS])
    return site
