"""The CPU that a company's portal uses while all its callers listen and nobody calls."""

import time

# Each stream gets one keep-alive in this time.
WINDOW_SECONDS = 15


def measure(run):
    small, large = run.connected_sites()
    run.report.heading("Share of a core, with every stream open", "small", "large")
    run.report.line("Streams alone", *_percents([small, large]), "%")
    with small.on_schedule(), large.on_schedule():
        run.report.line(
            "With the bundles' syncs and health checks", *_percents([small, large]), "%"
        )


def _percents(sites):
    meters = [site.cpu_meter() for site in sites]
    time.sleep(WINDOW_SECONDS)
    return [100 * meter.share_of_a_core() for meter in meters]
