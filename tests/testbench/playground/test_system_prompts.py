"""The Playground's library of system prompts."""

import json

import pytest

from tests.support.bench import form_headers

pytestmark = pytest.mark.once


def test_an_import_overwrites_nothing_and_a_bad_file_adds_nothing(bench, models):
    def upload(*prompts):
        files = {"file": ("prompts.json", json.dumps(prompts).encode())}
        headers = form_headers(bench.client) | {"HX-Request": "true"}
        return bench.client.post("/bench/system-prompts/import", files=files, headers=headers)

    first = {"name": "Terse", "text": "Be brief."}
    upload(first)
    upload(first, first | {"text": "Be briefer."})
    assert "Entry 2 of prompts.json" in upload(first | {"name": "New"}, {"name": "No text"}).text
    assert "needs a name and a text" in upload(first | {"name": "New"}, first | {"text": " "}).text
    second = {"name": "Terse (2)", "text": "Be briefer."}
    assert bench.get("system-prompts/export").json() == [first, second]
