"""A site: one running portal, with its company and its callers' streams."""

import json
import re
import signal
import time
from contextlib import contextmanager
from itertools import count

from tests.benchmarks.scale import clients, usage
from tests.benchmarks.scale.report import say
from tests.benchmarks.scale.tools import exposed_names, search_query
from tests.support.waiting import eventually

# Enough to download the model, and for anything that the benchmark starts to end.
PATIENCE_SECONDS = 300
# A portal is quiet once it uses less than this share of a core for so long.
QUIET_SHARE = 0.15
QUIET_SECONDS = 0.3
# The defaults of a bundle.
SYNC_SECONDS = 300
HEALTH_CHECK_SECONDS = 30
A_DAY = 86_400

DATABASE_PIDS = """
    SELECT pid FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend'
    AND pid != pg_backend_pid()
"""

_searches = count()


def wait_until_quiet(*sites, share=QUIET_SHARE):
    def are_quiet():
        meters = [site.cpu_meter() for site in sites]
        time.sleep(QUIET_SECONDS)
        return all(meter.share_of_a_core() < share for meter in meters)

    eventually(are_quiet, PATIENCE_SECONDS)


def _has_used_the_model(found):
    """A notice may also say that nothing fits well, which is usual for made-up queries."""
    return "keywords only" not in found.get("notice", "")


class Site:
    def __init__(self, portal, company):
        self.portal = portal
        self.company = company
        self.name = company.name
        self.streams = []
        self.start_seconds = None
        portal.http.timeout = PATIENCE_SECONDS

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        clients.run(clients.close_streams(self.streams))
        # Its data is thrown away, and a portal that has stalled would not stop in good order.
        self.portal.stop(signal.SIGKILL)
        self.portal.__exit__()

    def start(self):
        """Start a seeded portal, with no sync or health check due, and load the model."""
        self.pause_schedule()
        started = time.perf_counter()
        self.portal.start(worker=False)
        self.call(self.company.callers[0], "the first call")
        self.start_seconds = time.perf_counter() - started
        self.start_worker()
        self.load_model()
        return self

    def start_worker(self):
        portal = self.portal
        if portal.is_production:
            portal.worker = portal.spawn(*portal.program, "worker", "--beat")
            eventually(lambda: "The worker is ready" in portal.output, PATIENCE_SECONDS)
        self.announce()

    def announce(self):
        """Say where the portal is, for whoever wants to attach a profiler."""
        portal = self.portal
        processes = f"the server's pid is {portal.server.pid}"
        if portal.worker:
            processes += f", and the worker's {portal.worker.pid}"
        say(f"The {self.name} portal is at {portal.url}; {processes}. Its log is {portal.log}")

    def load_model(self):
        def uses_model():
            return _has_used_the_model(self._search(self.company.callers[0]))

        eventually(uses_model, PATIENCE_SECONDS)
        wait_until_quiet(self)

    def connect(self, callers):
        """Let each caller list its tools and open its stream, as a client does when it starts."""
        self.streams += clients.run(clients.open_streams(self.portal.url, callers))

    def check(self):
        """Fail if a stream has ended, or the portal has logged an error."""
        ended = [stream.caller.name for stream in self.streams if not stream.is_open]
        assert not ended, f"{len(ended)} streams of the {self.name} portal ended: {ended[:5]}"
        log = self.portal.output
        if error := re.search(r"^.*(Traceback| ERROR | CRITICAL )", log, re.MULTILINE):
            raise AssertionError(f"The {self.name} portal logged: {log[error.start() :][:5000]}")

    def call(self, caller, message):
        tool = exposed_names(caller.bundles[0])[0]
        reply = clients.run(clients.call_tool(self.portal.url, caller, tool, {"message": message}))
        assert message.encode() in reply, reply[:500]
        return reply

    def search(self, caller):
        found = self._search(caller)
        assert found["tools"], found
        assert _has_used_the_model(found), found["notice"]

    def _search(self, caller):
        arguments = {"query": search_query(next(_searches))}
        reply = clients.run(clients.call_tool(self.portal.url, caller, "search_tools", arguments))
        assert b'"structuredContent"' in reply, reply[:500]
        # A slow answer comes as an event stream.
        message = re.search(rb"\{.*\}", reply)[0]
        return json.loads(message)["result"]["structuredContent"]

    def run_python(self, code):
        """Run code in a process of the portal's own, and return what it prints."""
        return self.portal.output_of("manage", "shell", "--no-imports", "-c", code)

    def pids(self):
        """The server, the worker, and the processes of PostgreSQL that serve them."""
        portal = self.portal
        pids = [process.pid for process in (portal.server, portal.worker) if process]
        if portal.is_production:
            pids += [row["pid"] for row in portal.sql(DATABASE_PIDS)]
        return pids

    def cpu_meter(self):
        return usage.CpuMeter(self.pids)

    def resident_mib(self):
        return usage.resident_mib(self.portal.server.pid)

    def wait_for_syncs(self):
        unfinished = "SELECT 1 FROM registry_syncjob WHERE finished_at IS NULL LIMIT 1"
        eventually(lambda: not self.portal.sql(unfinished), 2 * PATIENCE_SECONDS)

    def pause_schedule(self):
        """Put off the bundles' syncs and health checks, which would drown a small cost."""
        self._set_schedule(sync_in=A_DAY, check_in=A_DAY)

    @contextmanager
    def on_schedule(self):
        """Let syncs and health checks come due at their usual rate, evenly spread."""
        bundle_count = len(self.company.bundles)
        self._set_schedule(
            sync_in=f"(id % {bundle_count} + 0.5) * {SYNC_SECONDS / bundle_count}",
            check_in=f"(id * 7 % {bundle_count} + 0.5) * {HEALTH_CHECK_SECONDS / bundle_count}",
        )
        yield
        self.pause_schedule()
        self.wait_for_syncs()
        wait_until_quiet(self)
        # Each sync or check that was under way has set its next time.
        self.pause_schedule()

    def _set_schedule(self, sync_in, check_in):
        def after(seconds):
            if self.portal.is_production:
                return f"now() + ({seconds}) * interval '1 second'"
            return f"strftime('%Y-%m-%d %H:%M:%f', {time.time()} + {seconds}, 'unixepoch')"

        self.portal.sql(
            f"UPDATE registry_bundle SET next_sync_at = {after(sync_in)},"
            f" next_check_at = {after(check_in)}"
        )
