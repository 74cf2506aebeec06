"""Lanes: a few jobs work at a time, and those that wait make room for others."""

import threading

from registry.lib.lanes import Lane, LaneLimits
from registry.lib.waiting import waiting, working
from tests.support.waiting import WAIT_SECONDS, eventually


def test_waiting_jobs_make_room_up_to_the_limit_and_working_ones_do_not():
    queue = list(range(7))
    may_wait, may_end = threading.Event(), threading.Event()
    running_at_claim = []

    def claim_next():
        if not queue:
            return None
        running_at_claim.append((may_wait.is_set(), len(lane.running_jobs())))
        return queue.pop(0)

    def run(job):
        with working():
            may_wait.wait(WAIT_SECONDS)
        with waiting():
            may_end.wait(WAIT_SECONDS)

    lane = Lane("job", LaneLimits(working=2, patience_seconds=0.01, running=5), claim_next, run)
    lane.wake()
    eventually(lambda: lane.running_jobs() == [0, 1])
    may_wait.set()
    eventually(lambda: lane.running_jobs() == [0, 1, 2, 3, 4])
    may_end.set()
    eventually(lambda: lane.is_idle)
    assert queue == []
    assert [count for has_waited, count in running_at_claim if not has_waited] == [0, 1]
    assert max(count for _, count in running_at_claim) == 4


def test_a_failure_is_logged_and_the_lane_goes_on(caplog):
    claims = [lambda: 1 / 0, lambda: 0, lambda: 1]
    results = []
    lane = Lane(
        "job",
        LaneLimits(working=1, patience_seconds=1, running=1),
        lambda: claims.pop(0)() if claims else None,
        lambda job: results.append(1 / job),
    )
    for _ in range(2):
        lane.wake()
        eventually(lambda: lane.is_idle)
    assert results == [1]
    assert "No job could be started" in caplog.text
    assert "A job failed unexpectedly" in caplog.text
