"""How a search ranks tools."""

import numpy as np
import pytest

from registry.search import scoring
from registry.search.embedders import LocalEmbedder
from registry.search.words import terms
from tests.servers.office import TOOLS
from tests.support.search import names
from tests.support.waiting import eventually


def test_it_finds_by_meaning_and_shows_why(search_portal):
    found = search_portal.search("will I need an umbrella in Paris", limit=3)
    best = found["results"][0]
    assert (best["toolName"], best["serverId"], len(found["results"])) == (
        "office__get_forecast",
        "office",
        3,
    )
    assert list(best["breakdown"]) == ["semantic", "keywords", "name", "examples", "learned"]
    assert sum(best["breakdown"].values()) == pytest.approx(best["score"], abs=1e-4)
    assert (best["breakdown"]["keywords"], found["notice"], found["embeddingMs"] > 0) == (
        0,
        None,
        True,
    )
    bands = [
        search_portal.search(query)["results"][0]["match"]
        for query in ("weather forecast", "tuba lessons")
    ]
    assert bands == ["high", "low"]
    assert names(search_portal.search("날씨 🌧 \ud800 \x00 weather " * 5000))[0] == "get_forecast"
    for name in TOOLS:
        assert (
            names(search_portal.search(name))[0]
            == names(search_portal.search(f"OFFICE__{name}"))[0]
            == name
        )


def test_classic_scores_by_its_formula(search_portal, model_files):
    def parts(query, **fields):
        best = search_portal.search(query, **fields)["results"][0]
        return best["breakdown"] | {"match": best["match"]}

    def cosine(query, name):
        first, second = LocalEmbedder(*model_files).embed([query, f"{name}: {TOOLS[name]}"])
        return pytest.approx(float(first @ second), abs=1e-3)

    assert parts("Send-a MESSAGE,to/nobody", scoring="classic") == {
        "semantic": cosine("Send-a MESSAGE,to/nobody", "send_email"),
        "phrase": 0,
        "words": 1.5,
        "multiWord": 1.0,
        "match": "high",
    }
    assert (
        parts("invoice", scoring="classic").items()
        >= {"phrase": 2.0, "words": 1.0, "multiWord": 0}.items()
    )
    assert (
        parts("unpaid bills", scoring="classic").items()
        >= {"phrase": 1.5, "words": 1.0, "multiWord": 1.0}.items()
    )
    assert parts("docker umbrella tuba", scoring="classic")["match"] == "low"
    search_portal.ok("PATCH", "routes/r", {"scoring": "classic"})
    assert "keywords" in parts("invoice", routeKey="r")


def test_examples_and_tags_count_from_meta_and_from_an_admin(search_portal, office):
    assert "zq" not in [
        names(search_portal.search(query))[0]
        for query in ("book a flight", "payroll", "서울의 기온")
    ]
    office.lists["tools"][-1]["_meta"] = {"exampleQueries": ["reserve a plane ticket"]}
    [row] = search_portal.sql("SELECT id FROM registry_tool WHERE name = 'zq'")
    form = {"example_queries": "서울 기온, 알려줘", "tags": "payroll, salary"}
    assert "changed successfully" in search_portal.submit(
        f"/admin/registry/tool/{row['id']}/change/", form
    )
    search_portal.sync("office")
    search_portal.wait_until_embedded()
    assert [
        names(search_portal.search(query))[0]
        for query in ("book a flight", "payroll", "서울의 기온")
    ] == ["zq"] * 3
    with search_portal.signed_in() as browser:
        assert "6 of 6 tools embedded" in browser.get("/admin/registry/bundle/").text


# Makes the vectors look as release 1 stored them, and runs the migration's step on them.
UPGRADE_VECTORS = """
from importlib import import_module
from django.apps import apps
from registry.models import ToolVector
classic = ToolVector.objects.get(tool__name="zq", kind="classic")
hybrid = ToolVector.objects.filter(tool=classic.tool, kind="hybrid")
hybrid.update(digest="old", vector=classic.vector)
classic.pk, classic.kind = None, "example"
classic.save()
migration = import_module("registry.migrations.0017_replies_and_written_examples")
migration.renew_vectors_with_examples(apps, None)
"""


def test_only_the_old_vectors_of_tools_with_examples_are_renewed(search_portal, office):
    office.lists["tools"][-1]["_meta"] = {"exampleQueries": ["reserve a plane ticket"]}
    search_portal.sync("office")
    search_portal.wait_until_embedded()
    query = "SELECT id, tool_id, kind, digest FROM registry_toolvector ORDER BY tool_id, kind"
    before = search_portal.sql(query)
    search_portal.output_of("manage", "shell", "-c", UPGRADE_VECTORS)
    search_portal.wait_until_embedded()
    after = search_portal.sql(query)
    assert [row["digest"] for row in after] == [row["digest"] for row in before]
    assert [row["kind"] for row in after if row not in before] == ["hybrid"]
    assert names(search_portal.search("book a flight"))[0] == "zq"


@pytest.mark.slow
def test_a_caller_with_one_tool_in_a_hundred_gets_its_limit_filled(search_portal, new_upstream):
    crowd = new_upstream()
    crowd.offer(*(f"weather_{number}" for number in range(600)))
    search_portal.add_bundle("crowd", **crowd.bundle)
    search_portal.wait_until_embedded()
    key = search_portal.new_key("bundle:office")
    assert set(names(search_portal.search("weather", key=key, limit=6))) == TOOLS.keys()
    assert len(search_portal.search("rain", limit=80)["results"]) == 80
    if search_portal.is_production:
        used = "SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname LIKE '%hnsw%'"
        eventually(lambda: search_portal.search("rain") and search_portal.sql(used)[0]["idx_scan"])


def test_an_override_is_found_by_its_own_words(search_portal):
    overrides = {"zq": {"name": "defragment", "description": "Tidy the disk."}}
    search_portal.ok(
        "PATCH", "routes/r", {"bundles": [{"bundleId": "office", "overrides": overrides}]}
    )
    best = search_portal.search("defragment", routeKey="r")["results"][0]
    assert (best["toolName"], best["description"]) == ("defragment", "Tidy the disk.")


def test_only_a_clear_lesson_passes_a_best_match_that_has_no_history():
    unlearned, learned = np.array([0.6, 0.5, 0.4, 0.3]), np.array([0, 0.2, 0.6, 0.35])
    scores = unlearned + scoring._protect_unused_best(
        unlearned, learned, np.array([True, False, False, False])
    )
    assert list(np.argsort(-scores)) == [2, 0, 1, 3]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("listGitHub_repos", ["list", "git", "hub", "listgithub", "repo"]),
        ("the running cities", ["run", "citi"]),
        ("서울의 \uff211", ["서울", "울의", "a1"]),
    ],
)
def test_terms(text, expected):
    assert terms(text) == expected
