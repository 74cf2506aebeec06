"""The CPU for one change or one first search, with all that follows from it, net of idle."""

import time
from collections import defaultdict
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

from tests.benchmarks.rounds import mirrored
from tests.benchmarks.scale import changes
from tests.benchmarks.scale.sites import QUIET_SECONDS, wait_until_quiet

MAX_FACTOR = 2
ROUNDS = 15
# Long enough for every process to notice a change. A portal that is still busy gets longer.
AFTER_A_CHANGE_SECONDS = 1
# Little follows a search, and a longer time would only add the noise of background work.
AFTER_A_SEARCH_SECONDS = 0.03


def _nth(choices, number):
    return choices[number % len(choices)]


def _edit_ordinary_bundle(site, number):
    changes.rename_bundle(site, _nth(site.company.ordinary_bundles, number))


def _edit_popular_bundle(site, number):
    changes.rename_bundle(site, site.company.reviewed_bundle)


def _add_key(site, number):
    changes.add_key(site, _nth(site.company.teams, number))


def _refresh_token(site, number):
    changes.refresh_token(site, _nth(site.company.callers_of_kind("token"), number))


def _search_with_team_key(site, number):
    """Take another team each time, so that no colleague has had the index built already."""
    one_of_each_team = {caller.team: caller for caller in site.company.callers_of_kind("team key")}
    site.search(_nth(list(one_of_each_team.values()), number))


def _search_with_wide_key(site, number):
    site.search(_nth(site.company.callers_of_kind("wide key"), number))


def _do_nothing(site, number):
    pass


def _measure_change(sites, action, number):
    """Act at each site. Returns, by site, the CPU seconds used and the seconds that passed."""
    meters = {site: site.cpu_meter() for site in sites}
    for site in sites:
        action(site, number)
    time.sleep(AFTER_A_CHANGE_SECONDS - QUIET_SECONDS)
    wait_until_quiet(*sites)
    return {site: meter.read() for site, meter in meters.items()}


def _measure_search(sites, action, number):
    readings = {}
    for site in sites:
        meter = site.cpu_meter()
        action(site, number)
        time.sleep(AFTER_A_SEARCH_SECONDS)
        readings[site] = meter.read()
    return readings


class Step(NamedTuple):
    measure: Callable
    action: Callable
    title: str = ""
    has_target: bool = True


# What a step with no target touches is itself ten times as large in the large company.
STEPS = [
    Step(_measure_change, _edit_ordinary_bundle, "One bundle edit"),
    Step(_measure_change, _add_key, "One new key"),
    Step(_measure_change, _refresh_token, "One token, by a refresh"),
    Step(_measure_search, _search_with_team_key, "A caller's first search, and its team's"),
    Step(_measure_search, _search_with_wide_key, "A wide key's first search", has_target=False),
    Step(_measure_change, _edit_popular_bundle, "An edit of a popular bundle", has_target=False),
    Step(_measure_change, _do_nothing),
    Step(_measure_search, _do_nothing),
]


def measure(run):
    sites = run.connected_sites()
    first_of_all = _measure_search(sites, _search_with_wide_key, -1)
    readings = defaultdict(list)
    for number in range(ROUNDS):
        for step in STEPS:
            for site, reading in step.measure(mirrored(sites, number), step.action, number).items():
                readings[site, step].append(reading)

    def net_ms(site, step):
        idle = readings[site, Step(step.measure, _do_nothing)]
        idle_share = median(used / passed for used, passed in idle)
        return 1000 * median(used - idle_share * passed for used, passed in readings[site, step])

    def idle_range(site):
        used = [1000 * used for used, _ in readings[site, Step(_measure_change, _do_nothing)]]
        return f"{min(used):.1f} to {max(used):.1f} ms"

    report = run.report
    report.heading("CPU, with every stream open", "small", "large")
    for step in STEPS:
        costs = [net_ms(site, step) for site in sites]
        if step.title and step.has_target:
            report.at_most_times(step.title, *costs, "ms", MAX_FACTOR)
        elif step.title:
            report.line(step.title, *costs, "ms")
    first_costs = [1000 * first_of_all[site][0] for site in sites]
    report.line("The first search of all tools since the start", *first_costs, "ms")
    ranges = " and ".join(map(idle_range, sites))
    report.note(f"Medians of {ROUNDS}, net of idle. An idle second took {ranges}.")
