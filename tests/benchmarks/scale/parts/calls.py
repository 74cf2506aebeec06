"""The rate of tools/call spread over all of a company's callers, beside one key's alone."""

import os
from collections import defaultdict
from contextlib import ExitStack
from itertools import cycle, islice
from statistics import median

from tests.benchmarks.rounds import mirrored
from tests.benchmarks.scale import clients, usage
from tests.benchmarks.scale.sites import wait_until_quiet

MIN_RATIO = 0.9
# Python specialises code as it runs, and each bundle's first call opens its upstream.
MIN_WARM_UP_CALLS = 2000
# Calls that start each turn and are not counted, until the schedule and the recorder are at work.
LEAD_IN_SECONDS = 1
# Above this share of a core, the rate would be the load generator's and not the portal's.
MAX_GENERATOR_SHARE = 0.8


def measure(run):
    small, large = run.connected_sites()
    with ExitStack() as stack:
        empty = run.empty_site(stack)
        turns = _take_turns([empty, large, small], run.options)
        empty.check()

    def medians(site, figure):
        return [median(turn[figure] for turn in turns[each]) for each in (empty, site)]

    def ratios(site):
        pairs = zip(turns[site], turns[empty], strict=True)
        return [own["rate"] / alone["rate"] for own, alone in pairs]

    report = run.report
    report.heading("tools/call, with every stream open", "one key", "all callers")
    report.line("Small company", *medians(small, "rate"), "/s", ratio=median(ratios(small)))
    ratio = median(ratios(large))
    report.line(
        "Large company",
        *medians(large, "rate"),
        "/s",
        ratio=ratio,
        target=f"at least {MIN_RATIO} x",
        is_met=ratio >= MIN_RATIO,
    )
    report.line("Large company: the portal's CPU for one call", *medians(large, "portal"), "ms")
    report.line("Large company: the load generator's", *medians(large, "generator"), "ms")
    report.line("Memory of the small and the large replica afterwards", *_memory(run), "MiB")
    each_round = ", ".join(f"{ratio:.2f}" for ratio in ratios(large))
    report.note(f"Syncs and health checks run meanwhile. The large company's rounds: {each_round}.")


def _memory(run):
    return [site.resident_mib() for site in run.sites]


def _take_turns(sites, options):
    callers = {site: cycle(site.company.callers) for site in sites}
    for site in sites:
        count = max(len(site.company.callers), MIN_WARM_UP_CALLS)
        clients.run(clients.call_in_turn(site.portal.url, islice(callers[site], count)))
        wait_until_quiet(site)
    turns = defaultdict(list)
    for number in range(options.rounds):
        for site in mirrored(sites, number):
            # Only during its own turn, or its jobs would slow the other sites' turns too.
            with site.on_schedule():
                turns[site].append(_turn(site, callers[site], options.seconds))
    return turns


def _turn(site, callers, seconds):
    clients.run(clients.call_in_turn(site.portal.url, callers, LEAD_IN_SECONDS))
    portal_meter = site.cpu_meter()
    own_meter = usage.CpuMeter(lambda: [os.getpid()])
    rate = clients.run(clients.call_in_turn(site.portal.url, callers, seconds))
    own_share = own_meter.share_of_a_core()
    assert own_share < MAX_GENERATOR_SHARE, f"The load generator took {own_share:.0%} of a core."
    return {
        "rate": rate,
        "portal": 1000 * portal_meter.share_of_a_core() / rate,
        "generator": 1000 * own_share / rate,
    }
