"""Prometheus metrics."""

from prometheus_client.parser import text_string_to_metric_families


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
