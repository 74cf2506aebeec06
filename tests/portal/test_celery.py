import threading

import pytest

import portal.celery


def test_a_job_that_arrives_while_python_exits_is_dropped_quietly(monkeypatch):
    stopping = threading.Event()
    monkeypatch.setattr(portal.celery, "stopping", stopping)
    pool = portal.celery.EmbeddedPool(limit=1)
    pool.executor.shutdown()
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.on_apply(print)
    stopping.set()
    assert pool.on_apply(print) is None
