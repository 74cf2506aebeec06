"""Metrics, JSON logs and traces."""

import json
import signal

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from gateway.callpath.records import CallRecord
from gateway.models import Call
from gateway.records import recorder
from registry.access.callers import ANONYMOUS
from registry.directory.published import PublishedBundle
from registry.sources.spec import BundleSpec
from tests.support.waiting import eventually

TRACE, CALLERS_SPAN = "ab" * 16, "cd" * 8
PARENT = f"00-{TRACE}-{CALLERS_SPAN}-01"


def test_metrics_need_their_scope_and_count_calls(portal, upstream):
    portal.add_bundle("metered", **upstream.bundle)
    for _ in range(3):
        portal.agent().say("metered__echo")
    assert portal.api("GET", "/metrics", key=portal.new_key("route:*")).status_code == 403
    page = portal.api(
        "GET", "/metrics", key=portal.new_key("metrics"), headers={"Host": "10.0.0.7"}
    )
    values = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(page.text)
        for sample in family.samples
    }
    assert values["toolwharf_calls_total", "metered", "tools/call", "ok"] == 3
    assert values["toolwharf_call_seconds_count", "metered"] == 3
    assert values["toolwharf_database_up",] == 1


@pytest.mark.once
def test_a_trace_passes_through_a_portal_that_exports_none(portal, upstream, era):
    portal.add_bundle("up", **upstream.bundle)
    agent = portal.agent(era=era)
    for parent in (PARENT, "not a trace"):
        agent.post(agent.message("tools/call", {"name": "up__echo"}), {"traceparent": parent})
    passed = [
        (call.meta.get("traceparent"), call.http.headers["traceparent"])
        for call in upstream.called()
    ]
    assert passed == [(PARENT, PARENT), (None, None)]


@pytest.mark.once
def test_a_span_stands_between_the_caller_and_the_upstream_and_logs_are_json(
    new_portal, upstream, web
):
    web.routes["/v1/traces"] = b""
    portal = new_portal(OTEL_EXPORTER_OTLP_ENDPOINT=web.origin, PORTAL_LOG_FORMAT="json").start()
    portal.add_bundle("up", apiKey="the-bundles-secret", **upstream.bundle)
    params = {
        "name": "up__echo",
        "arguments": {"a": "the-bundles-secret\n"},
        "_meta": {"traceparent": PARENT},
    }
    portal.agent().result("tools/call", params)
    eventually(lambda: "succeeded" in portal.output)
    portal.stop(signal.SIGTERM)

    [export] = [ExportTraceServiceRequest.FromString(each.body) for each in web.requests]
    [span] = export.resource_spans[0].scope_spans[0].spans
    assert (span.name, span.trace_id.hex(), span.parent_span_id.hex()) == (
        "tools/call up__echo",
        TRACE,
        CALLERS_SPAN,
    )
    [call] = upstream.called()
    assert (
        call.meta["traceparent"]
        == call.http.headers["traceparent"]
        == f"00-{TRACE}-{span.span_id.hex()}-01"
    )
    lines = list(map(json.loads, portal.output.splitlines()))
    assert {"logger": "toolwharf.call", "bundleId": "up", "level": "INFO"}.items() <= lines[
        -1
    ].items()
    assert "the-bundles-secret" not in portal.output + str(export)


@pytest.mark.parametrize(("bound", "size"), [("MAX_BUFFERED", 3), ("MAX_BUFFERED_BYTES", 3600)])
def test_past_its_bound_the_recorder_drops_the_oldest(database, monkeypatch, bound, size):
    monkeypatch.setattr(recorder, bound, size)
    dropped, bundle = [], PublishedBundle(BundleSpec("up", "mcp"))
    records = recorder.Recorder(dropped.append)
    for number in range(5):
        records.add(
            CallRecord(ANONYMOUS, "", bundle, "tools/call", str(number), "😀", {"a": "x" * 900})
        )
    records.flush()
    assert sorted(Call.objects.values_list("name", "exposed_name")) == [(n, "😀") for n in "234"]
    assert (sum(dropped), records.waiting) == (2, 0)


@pytest.mark.once
def test_only_a_trusted_proxy_names_the_client(new_portal):
    for proxies, address in (("127.0.0.1,10.0.0.0/8", "203.0.113.9"), ("", "127.0.0.1")):
        with new_portal(PORTAL_TRUSTED_PROXIES=proxies).start() as portal:
            hops = {"X-Forwarded-For": "198.51.100.1, 203.0.113.9, 10.1.1.1"}
            portal.http.get(portal.run("login-link").stdout.strip(), headers=hops)
            [event] = portal.sql("SELECT detail FROM registry_auditevent ORDER BY id DESC LIMIT 1")
            assert event["detail"].endswith(f"from {address}.")
