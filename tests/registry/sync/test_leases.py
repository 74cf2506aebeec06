"""The lease that every kind of job is claimed by, and the base of syncs and suite runs."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from celery import current_app
from django.db import connection
from django.utils import timezone
from kombu.exceptions import OperationalError

from registry.models import Bundle, EmbeddingState, SyncJob
from registry.models.leases import Lease
from testbench.models import Suite, SuiteRun
from testbench.suites.jobs.scheduling import rescue_stuck_runs

LEASE = Lease("busy_until", timedelta(minutes=1))


@pytest.fixture
def state(database):
    EmbeddingState.objects.get_or_create(pk=1)
    return EmbeddingState.objects.all()


@pytest.fixture
def sent(monkeypatch):
    """The messages to the job broker."""
    messages = []
    monkeypatch.setattr(current_app, "send_task", lambda *message, retry: messages.append(message))
    return messages


@pytest.fixture
def bundle(database, sent):
    return Bundle.objects.create(bundle_id="shop", kind="custom")


@pytest.fixture
def suite_run(bundle):
    suite = Suite.objects.create(name="smoke", bundle=bundle)
    return SuiteRun.objects.request(suite, "key:1", "ci", "request")


@pytest.fixture(params=["sync", "suite run"])
def job(request, bundle):
    return bundle.jobs.get() if request.param == "sync" else request.getfixturevalue("suite_run")


def test_one_of_several_workers_wins_a_claim(state):
    workers = 4
    together = threading.Barrier(workers, timeout=30)

    def claim(number):
        try:
            together.wait()
            return LEASE.claim(LEASE.expired(state), status=str(number))
        finally:
            connection.close()

    with ThreadPoolExecutor(workers) as pool:
        wins = list(pool.map(claim, range(workers)))
    assert wins.count(True) == 1
    assert state.get().status == str(wins.index(True))


def test_a_released_row_is_free_after_its_pause(state):
    LEASE.release(state, after=timedelta(minutes=1))
    assert not LEASE.claim(LEASE.expired(state))
    LEASE.release(state)
    assert LEASE.claim(LEASE.expired(state))


def test_a_job_is_claimed_once(job):
    jobs = type(job).objects
    assert jobs.claim(job.pk).status == "running"
    assert jobs.claim(job.pk) is None


def test_a_running_job_is_taken_back_only_once_its_lease_has_expired(job):
    jobs = type(job).objects
    running = jobs.claim(job.pk)
    taken = []
    jobs.expire_leases()
    assert running.renew_lease()
    jobs.rescue(taken.append)
    assert taken == []
    jobs.expire_leases()
    jobs.rescue(taken.append)
    assert taken == [job]


def test_a_queued_job_is_found_without_its_message_being_sent_again(job, sent):
    jobs = type(job).objects
    sent.clear()
    jobs.expire_leases()
    jobs.rescue(pytest.fail)
    assert sent == []
    assert jobs.next_due() <= timezone.now()


def test_a_job_waits_for_a_broker_that_is_down(job, monkeypatch, caplog):
    def refuse(*args, **kwargs):
        raise OperationalError("down")

    monkeypatch.setattr(current_app, "send_task", refuse)
    job.dispatch()
    assert f"{job.noun} {job.pk} waits for the job broker: down" in caplog.text
    assert type(job).objects.queued().get() == job


def test_a_worker_cannot_renew_a_sync_that_another_has_taken_over(bundle):
    first = SyncJob.objects.claim(bundle.jobs.get().pk)
    SyncJob.objects.update(status="queued")
    second = SyncJob.objects.claim(first.pk)
    assert (first.renew_lease(), second.renew_lease()) == (False, True)


def test_a_dead_workers_suite_run_fails_and_is_not_repeated(suite_run):
    running = SuiteRun.objects.claim(suite_run.pk)
    SuiteRun.objects.expire_leases()
    rescue_stuck_runs()
    suite_run.refresh_from_db()
    assert suite_run.status == "failed"
    assert suite_run.report.results[-1].detail == "Its worker stopped."
    assert not running.renew_lease()
    assert SuiteRun.objects.claim(suite_run.pk) is None
