"""Starting a replica and connecting its callers: the time, the memory, and each stream's cost."""

from statistics import median

from tests.benchmarks.scale import clients
from tests.benchmarks.scale.sites import wait_until_quiet

MAX_KIB_PER_CALLER = 100
# The costs should be the same. This leaves room for noise.
MAX_OPENING_FACTOR = 1.5
# One caller in so many opens further streams, to measure what opening costs.
SAMPLED_ONE_IN = 50
REPEATS = 5


def measure(run):
    small, large = run.sites
    before = [site.resident_mib() for site in run.sites]
    sample = large.company.callers[: len(large.company.callers) // SAMPLED_ONE_IN]
    large.connect(sample)
    first = _opening_ms(large, sample)
    run.connected_sites()
    after = [site.resident_mib() for site in run.sites]
    last = _opening_ms(large, sample)
    small_kib, large_kib = (
        (connected - alone) * 1024 / len(site.streams)
        for site, alone, connected in zip(run.sites, before, after, strict=True)
    )
    report = run.report
    report.heading("One replica", "small", "large")
    report.line("From the start to the first answer", small.start_seconds, large.start_seconds, "s")
    report.line("Open streams", len(small.streams), len(large.streams), "")
    report.line("Memory with the model loaded, and no caller", *before, "MiB")
    report.line("Memory once every caller has listed tools and listens", *after, "MiB")
    report.line(
        "Memory for each further idle caller",
        small_kib,
        large_kib,
        "KiB",
        target=f"at most {MAX_KIB_PER_CALLER} KiB",
        is_met=large_kib <= MAX_KIB_PER_CALLER,
    )
    report.heading("The large company's streams", "first", "last")
    report.at_most_times("CPU for opening one", first, last, "ms", MAX_OPENING_FACTOR)


def _opening_ms(site, callers):
    """These callers are connected already, so no catalog is built for the first streams alone."""
    costs = []
    for _ in range(REPEATS):
        wait_until_quiet(site)
        meter = site.cpu_meter()
        streams = clients.run(clients.open_streams(site.portal.url, callers, lists_tools=False))
        used, _ = meter.read()
        costs.append(1000 * used / len(callers))
        clients.run(clients.close_streams(streams))
    return median(costs)
