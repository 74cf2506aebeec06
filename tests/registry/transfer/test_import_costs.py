"""Import and export make queries by bundle, and write only what changes, a little at a time."""

import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from registry.events.audit_trail import Author
from registry.models import Bundle, RouteBundle, Tool, background_writes
from registry.transfer import exporting, files, importing, plans, tool_rows
from registry.transfer.results import as_json

URL = "http://127.0.0.1:9/manifest"


def run_import(document, *, dry_run=False):
    raw = document if isinstance(document, str) else json.dumps(document)
    results = importing.import_file(raw.encode(), {}, Author("by a test"), dry_run=dry_run)
    return as_json(results)


def statements_of(action):
    with CaptureQueriesContext(connection) as queries:
        action()
    return [query["sql"] for query in queries]


def only_reads(statements):
    return all(sql.startswith("SELECT") and "FOR UPDATE" not in sql for sql in statements)


def company(tools):
    names = [f"tool{number}" for number in range(tools)]
    bundle = {
        "bundleId": "shop",
        "url": URL,
        "exposedTools": {name: f"own_{name}" for name in names},
        "hints": {name: {"exampleQueries": [], "tags": [name]} for name in names},
    }
    return {"bundles": [bundle], "routes": [{"routeKey": "till", "bundles": ["shop"]}]}


def test_queries_do_not_grow_with_the_tools_and_an_unchanged_import_only_reads(database):
    def counts(tools):
        run_import(company(tools))
        exported = exporting.export()
        assert files.read(exported.encode())["bundles"][0]["hints"].keys() == {
            f"tool{number}" for number in range(tools)
        }
        unchanged = statements_of(lambda: run_import(exported))
        export = statements_of(exporting.export)
        assert only_reads(unchanged + export)
        return len(unchanged), len(export)

    assert counts(2) == counts(40)


def test_a_preview_only_reads_and_says_what_the_import_does(database):
    document = company(2)
    document["bundles"] += [document["bundles"][0], {"bundleId": "bad", "url": "ftp://x"}]
    document["routes"] += [{"routeKey": "lost", "bundles": ["bad"]}]
    previews = []
    assert only_reads(statements_of(lambda: previews.append(run_import(document, dry_run=True))))
    assert previews == [run_import(document)]
    assert (previews[0]["created"], previews[0]["routes"]["created"]) == (["shop"], ["till"])
    assert "There is no bundle 'bad'" in previews[0]["problems"][-1]["message"]


@pytest.mark.once
@pytest.mark.slow
def test_a_route_of_1000_bundles_is_imported_and_exported(database):
    names = [f"b{number}" for number in range(1000)]
    Bundle.objects.bulk_create(Bundle(bundle_id=name, kind="custom") for name in names)
    run_import({"routes": [{"routeKey": "all", "bundles": names[:-1]}]})
    selected = [{"bundleId": names[-1], "allow": []}, *names[:-1]]
    document = {"routes": [{"routeKey": "all", "bundles": selected}]}
    assert len(statements_of(lambda: run_import(document))) < 50
    assert RouteBundle.objects.first().allow == []
    assert "      - b998\n" in exporting.export()


def test_each_entry_is_committed_before_the_next_is_planned(database, monkeypatch):
    in_transaction = []
    edit = plans.edit_row

    def watched(*args):
        in_transaction.append(connection.in_atomic_block)
        edit(*args)

    monkeypatch.setattr(plans, "edit_row", watched)
    monkeypatch.setattr(tool_rows, "HINTS_PER_WRITE", 2)
    run_import(company(5))
    assert in_transaction == [False, False]
    assert [tool.tags for tool in Tool.objects.all()] == [[f"tool{n}"] for n in range(5)]


def test_an_edit_between_the_plan_and_the_write_is_not_lost(database, monkeypatch):
    Bundle.objects.create(bundle_id="shop", kind="mcp", url=URL)
    write = importing.background_write

    def edit_first():
        monkeypatch.setattr(importing, "background_write", write)
        bundle = Bundle.objects.get()
        bundle.display_name = "Edited"
        bundle.save()
        return write()

    monkeypatch.setattr(importing, "background_write", edit_first)
    assert run_import({"mcpServers": {"shop": {"url": f"{URL}/new"}}})["updated"] == ["shop"]
    bundle = Bundle.objects.get()
    assert (bundle.display_name, bundle.url) == ("Edited", f"{URL}/new")


@pytest.mark.once
def test_a_job_leaves_sqlite_free_for_as_long_as_it_last_wrote(database, monkeypatch):
    clock = SimpleNamespace(now=0.0, pauses=[])

    def pause(seconds):
        # With no time-out, this fails unless the write lock is free.
        with closing(sqlite3.connect(connection.settings_dict["NAME"], timeout=0)) as other:
            other.execute("BEGIN IMMEDIATE")
        clock.pauses.append(seconds)
        clock.now += seconds

    fake_time = SimpleNamespace(monotonic=lambda: clock.now, sleep=pause)
    monkeypatch.setattr(background_writes, "time", fake_time)
    monkeypatch.setattr(background_writes, "_turns", background_writes._Turns())
    for seconds in (0.02, 5, 0):
        with background_writes.background_write():
            clock.now += seconds
    assert clock.pauses == pytest.approx([0, 0.02, background_writes.MAX_GAP_SECONDS])
