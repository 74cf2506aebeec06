"""The CPU that an embedded demo uses while nobody calls it."""

import time

from tests.benchmarks.scale.sites import HEALTH_CHECK_SECONDS, Site, wait_until_quiet
from tests.support.portals import TOOLWHARF

MAX_PERCENT = 1


def measure(run):
    if run.storage.is_postgresql:
        return
    portal = run.storage.empty_portal(TOOLWHARF)
    with Site(portal, run.new_company("demo", 0)) as site:
        portal.start("--demo")
        site.announce()
        portal.wait_until_embedded()
        assert portal.search("what is the weather")["notice"] is None
        wait_until_quiet(site)
        meter = site.cpu_meter()
        time.sleep(HEALTH_CHECK_SECONDS)
        percent = 100 * meter.share_of_a_core()
        site.check()
    run.report.heading("An idle demo", "", "demo")
    run.report.line(
        f"Share of a core, over {HEALTH_CHECK_SECONDS} s",
        None,
        percent,
        "%",
        target=f"under {MAX_PERCENT} %",
        is_met=percent < MAX_PERCENT,
    )
