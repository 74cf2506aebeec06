"""The Playground's page, made in this process so that a turn can end at a chosen moment."""

from dataclasses import asdict

import pytest
from django.contrib.auth.models import User

from testbench.models import Conversation
from testbench.playground.agent.turns import Turn
from testbench.runtime.runs import Run, Runs
from tests.support.django_client import client_of


@pytest.mark.once
def test_a_turn_that_ends_while_the_page_is_made_still_turns_an_option_off(database, monkeypatch):
    user = User.objects.create_superuser("root")
    conversation = Conversation.objects.create(user=user, title="Hi")
    run = Run(f"user:{user.pk}", "", {}, frozenset())
    conversation.turns.create(body=asdict(Turn("Hi")), run_id=run.id)

    def end_and_find(runs, owner, run_id):
        Conversation.objects.update(calls_at_once=False)
        run.has_ended = True
        return run

    monkeypatch.setattr(Runs, "find", end_and_find)
    page = client_of(user).get("/bench/playground", {"conversation": conversation.pk})
    assert 'name="at_once" >' in page.text
