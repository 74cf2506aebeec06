"""Sending messages in the Playground, over HTTP."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers.models import KEY, refusal
from tests.support.bench import text_in
from tests.support.waiting import read_until

pytestmark = pytest.mark.once


@pytest.fixture(autouse=True)
def _registered(portal, models):
    models.register(portal)


def send(bench, form=None, **query):
    return bench.post("playground/send", {"message": "Hi", "model": "p/a", **(form or {})}, **query)


def conversation_of(response):
    return re.search(r"conversation=(\d+)", response.headers["HX-Trigger"])[1]


def answered(bench, conversation):
    return read_until(
        lambda: bench.get("playground", conversation=conversation).text,
        lambda page: "data-run=" not in page,
    )


def say(bench, form=None, **query):
    """Returns the conversation, and its page once the turn has ended."""
    conversation = conversation_of(send(bench, form, **query))
    return conversation, answered(bench, conversation)


def test_a_message_that_is_sent_again_makes_no_second_turn(portal, bench, models):
    models.script("One.", "Two.")
    with ThreadPoolExecutor() as pool:
        (conversation,) = set(pool.map(lambda _: conversation_of(send(bench, page="1")), range(2)))
    answered(bench, conversation)
    assert conversation_of(send(bench, page="1")) == conversation
    for _ in range(2):
        say(bench, conversation=conversation, seen=1, page="2")
    turns = portal.sql("SELECT conversation_id FROM testbench_storedturn")
    assert (turns, len(models.chat_requests)) == ([{"conversation_id": int(conversation)}] * 2, 2)


def test_nothing_runs_with_other_settings_than_the_page_shows(portal, bench, models):
    assert "no longer in your library" in send(bench, {"system": 12345}).text
    assert "has been deleted" in send(bench, conversation=12345).text
    assert "switches could not be read" in send(bench, {"off": "[1]"}).text
    assert portal.sql("SELECT id FROM testbench_conversation") == []


def test_a_conversation_follows_a_renamed_provider_and_names_a_removed_model(portal, bench, models):
    models.script("From a.")
    models.script("From b.", "Again.", model="b")
    conversation, _ = say(bench, {"compare": "p/b"})
    pk = portal.sql("SELECT id FROM testbench_provider")[0]["id"]
    form = {"name": "q", "preset": "other", "url": models.url, "api_key": KEY}
    form |= {"timeout_seconds": 30, "chat_models-TOTAL_FORMS": 0, "chat_models-INITIAL_FORMS": 0}
    assert "changed successfully" in portal.submit(f"/admin/testbench/provider/{pk}/change/", form)

    page = answered(bench, conversation)
    assert re.findall(r'value="(\w/\w)" (?:selected|checked)', page) == ["q/a", "q/b"]
    say(bench, {"model": "q/b"}, conversation=conversation)
    assert models.chat_requests[-1]["messages"][1]["content"] == "From b."

    portal.sql("DELETE FROM testbench_chatmodel WHERE name = 'b'")
    assert "selected>q/b (removed)" in answered(bench, conversation)
    assert "is unknown" in send(bench, {"model": "q/b"}, conversation=conversation).text


def test_one_users_temperature_changes_nothing_for_the_next_message(bench, models):
    models.max_temperature = 1
    models.script("One.", "Two.")
    _, page = say(bench, {"temperature": 1.5})
    assert "refused temperature = 1.5" in text_in(page)
    assert "It said: temperature: range: 0..1" in text_in(page)
    say(bench, {"temperature": 0.2})
    assert [request.get("temperature") for request in models.chat_requests] == [None, 0.2]


def test_a_refusal_that_only_quotes_an_option_turns_nothing_off(portal, bench, models):
    models.script(*[refusal(400, "The message 'the temperature?' is not allowed")] * 2)
    assert "HTTP 400" in say(bench)[1]
    quoted = refusal(422, "Bad input: {'temperature': 0.6, 'stream_options': {}}")
    models.script(quoted, "Fine.")
    assert "Fine." in say(bench)[1]
    rows = portal.sql("SELECT rejected_options FROM testbench_chatmodel")
    assert rows == [{"rejected_options": "[]"}] * 2
