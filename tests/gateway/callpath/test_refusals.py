"""An upstream that turns one caller away: the others go on, and Retry-After arrives."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from gateway.callpath.circuit_breaker import FAILURES_TO_OPEN
from registry.protocol import retry_after
from tests.servers.scripted import text
from tests.servers.web import DROP, Reply

pytestmark = pytest.mark.once


@pytest.mark.parametrize("ending", [Reply(b"", 403), Reply(b"", 429), Reply(b"", 500), DROP])
def test_one_callers_failures_do_not_shut_out_the_others(portal, upstream, ending):
    upstream.offer("report", "echo")
    upstream.on_call(lambda call: ending if call.arguments else text("fine"))
    portal.add_bundle("up", **upstream.bundle)
    key = portal.new_key("bundle:up")
    for _ in range(FAILURES_TO_OPEN + 1):
        # Each new session is still the same caller.
        portal.agent(era="legacy", key=key).error_text("up__report", huge=True)
    assert portal.agent().say("up__report") == "fine"
    assert portal.agent(key=key).say("up__echo") == "fine"


def test_retry_after_may_be_a_date_and_nonsense_is_ignored():
    def seconds(value):
        return retry_after.seconds_in({"Retry-After": value})

    in_a_day = format_datetime(datetime.now(UTC) + timedelta(days=1), usegmt=True)
    assert seconds(in_a_day) == pytest.approx(86_400, abs=600)
    assert seconds("Sun Nov  6 08:49:37 1994") == 0
    assert {seconds(value) for value in ("", "soon", "-1", "²", "9" * 5000)} == {None}
