"""The Playground's library of system prompts."""

import json

import pytest

from tests.support.bench import form_headers
from tests.support.people import hidden_fields

pytestmark = pytest.mark.once


def test_an_import_overwrites_nothing_and_a_bad_file_adds_nothing(bench, models):
    def upload(*prompts):
        files = {"file": ("prompts.json", json.dumps(prompts).encode())}
        headers = form_headers(bench.client) | {"HX-Request": "true"}
        return bench.client.post("/bench/system-prompts/import", files=files, headers=headers)

    first = {"name": "Terse", "text": "Be brief."}
    upload(first)
    news = upload(first, first | {"text": "Be briefer."}).headers["HX-Trigger"]
    assert "had 1 already. Numbered, since the name was taken: Terse (2)." in news
    assert "Entry 2 of prompts.json" in upload(first | {"name": "New"}, {"name": "No text"}).text
    assert "needs a name and a text" in upload(first | {"name": "New"}, first | {"text": " "}).text
    second = {"name": "Terse (2)", "text": "Be briefer."}
    assert bench.get("system-prompts/export").json() == [first, second]


def test_nobodys_prompt_is_overwritten_or_deleted_unseen(portal, bench, models):
    bench.post("system-prompts/save", {"name": "Terse", "text": "Be brief."})
    same_name = bench.post("system-prompts/save", {"name": "Terse", "text": "Mine."})
    assert "There is another system prompt of that name." in same_name.text

    pk = portal.sql("SELECT id FROM testbench_systemprompt")[0]["id"]
    opened = {"name": "Terse", "stamp": hidden_fields(bench.get("playground", system=pk))["stamp"]}
    bench.post("system-prompts/save", opened | {"text": "Theirs."}, system=pk)
    assert "now “Theirs.”" in bench.post("system-prompts/delete", opened, system=pk).text
    refused = bench.post("system-prompts/save", opened | {"text": "Mine."}, system=pk)
    assert "Text is now “Theirs.”" in refused.text
    assert bench.get("system-prompts/export").json() == [{"name": "Terse", "text": "Theirs."}]

    newer = json.loads(refused.headers["HX-Trigger"])["bench:stale"]
    bench.post("system-prompts/save", opened | newer | {"text": "Mine."}, system=pk)
    assert bench.get("system-prompts/export").json() == [{"name": "Terse", "text": "Mine."}]
