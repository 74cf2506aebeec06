"""What a sync costs depends on its own bundle, and on what has changed there."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from registry.changes import diff, exposed_rows, publishing
from registry.directory.live import live
from registry.lib import yamltext
from registry.models import Bundle, PortalState, SyncJob, Tool, snapshots
from registry.sources import manifest as manifest_source
from registry.sync import scheduling
from registry.sync.running import run_job
from tests.registry.sync.direct import sync
from tests.servers.web import Reply

OPENAPI = b"""
openapi: 3.1.0
paths:
  /pets: {get: {operationId: pets}}
  /lost: {$ref: '#/nowhere'}
"""


@pytest.fixture
def watch(monkeypatch):
    """Returns a list that says, for each call of the function, whether a transaction was open."""

    def watch(module, name):
        calls = []
        function = getattr(module, name)

        def watched(*args):
            calls.append(connection.in_atomic_block)
            return function(*args)

        monkeypatch.setattr(module, name, watched)
        return calls

    return watch


@pytest.mark.once
def test_an_unchanged_openapi_document_is_parsed_once_until_an_edit(database, web, watch):
    parses = watch(yamltext, "load")
    web.routes["/api"] = Reply(OPENAPI)
    bundle = Bundle.objects.create(bundle_id="pets", kind="openapi", url=f"{web.origin}/api")
    first, second = sync(bundle), sync(bundle)
    assert (second.status, len(second.problems), len(parses)) == ("unchanged", 1, 1)
    assert second.problems == first.problems
    assert "If-None-Match" not in web.requests[-1].headers

    bundle.base_url = f"{web.origin}/v2"
    bundle.save()
    assert (sync(bundle).status, len(parses)) == ("published", 2)
    web.routes["/api"] = Reply(OPENAPI.replace(b"Id: pets", b"Id: cats"))
    assert (sync(bundle).status, len(parses)) == ("published", 3)


@pytest.mark.once
def test_a_manifest_is_recognised_even_if_its_etag_changes(database, manifest, watch):
    reads = watch(manifest_source, "_read_manifest")
    manifest.routes["/manifest"] = lambda request: Reply(
        manifest.document, headers={"ETag": f'"{len(manifest.requests)}"'}
    )
    bundle = Bundle.objects.create(bundle_id="shop", url=manifest.url)
    assert [sync(bundle).status for _ in range(3)] == ["published", "unchanged", "unchanged"]
    assert (len(reads), manifest.requests[-1].headers["If-None-Match"]) == (1, '"2"')

    bundle.set_state(etag='"stored by release 1"')
    sync(bundle)
    assert manifest.requests[-1].headers["If-None-Match"] == '"stored by release 1"'


@pytest.mark.once
def test_an_unchanged_document_does_not_repeat_a_dead_workers_error(database, manifest):
    bundle = Bundle.objects.create(bundle_id="shop", url=manifest.url)
    sync(bundle)
    job = SyncJob.objects.request(bundle, "request")
    SyncJob.objects.filter(pk=job.pk).update(status="running", attempts=3)
    scheduling.rescue_stuck_jobs()
    assert bundle.jobs.get(pk=job.pk).status == "failed"
    assert sync(bundle).problems == []


def test_a_publish_reads_no_other_bundles_tools_and_still_avoids_their_names(database, manifest):
    other = Bundle.objects.create(bundle_id="other", kind="custom", enabled=False)
    Tool.objects.create(bundle=other, name="echo", exposed_name="shop__echo", definition={})
    bundle = Bundle.objects.create(bundle_id="shop", url=manifest.url)
    with CaptureQueriesContext(connection) as queries:
        sync(bundle)
    reads = [query["sql"] for query in queries if 'FROM "registry_tool"' in query["sql"]]
    assert reads
    assert [sql for sql in reads if "WHERE" not in sql] == []
    assert bundle.tools.get().exposed_name.startswith("shop__echo_")


@pytest.mark.once
def test_a_sync_compares_before_it_takes_the_lock(database, manifest, watch):
    bundle = Bundle.objects.create(bundle_id="shop", url=manifest.url)
    sync(bundle)
    steps = [
        watch(snapshots, "digest_of"),
        watch(diff, "compare"),
        watch(exposed_rows, "canonical"),
    ]
    manifest.offer("echo", "other")
    assert sync(bundle).status == "published"
    assert [set(calls) for calls in steps] == [{False}] * 3


def test_a_burst_of_syncs_does_not_reload_the_directory_for_each(database, monkeypatch):
    monkeypatch.setattr(publishing, "BURST_SYNCS", 0)
    for number in range(4):
        tools = [{"name": "echo", "endpoint": "http://127.0.0.1:9/echo"}]
        Bundle.objects.create(bundle_id=f"b{number}", kind="custom", custom_tools=tools)
    before = live.refresh().generation
    for job in SyncJob.objects.all():
        run_job(job.pk)
    assert live.current.generation == before + 1
    assert [len(bundle.tools) for bundle in live.current.bundles.values()] == [1] * 4


def test_queueing_the_due_syncs_takes_as_many_queries_for_30_as_for_3(database):
    def queries_for(count):
        Bundle.objects.bulk_create(
            Bundle(bundle_id=f"b{count}-{number}", next_sync_at="2020-01-01T00:00Z")
            for number in range(count)
        )
        with CaptureQueriesContext(connection) as queries:
            scheduling.queue_due_syncs()
        return len(queries)

    PortalState.objects.get_or_create(pk=1)
    assert queries_for(3) == queries_for(30)
    assert SyncJob.objects.queued().count() == 33
