"""Which requests with no session go to the replica that holds their caller's upstream state."""

from dataclasses import replace

import pytest

from gateway.endpoint.messages import read_message
from gateway.replicas.affinity import needs_affinity
from registry.access.callers import Caller
from registry.catalog.catalogs import Target, build_catalog
from registry.directory.published import Directory
from registry.sources.spec import BundleSpec
from tests.support.directories import bundle_of


@pytest.mark.parametrize(("server_era", "is_needed"), [("legacy", True), ("modern", False)])
@pytest.mark.parametrize(
    "params",
    [
        {"name": "up__count"},
        {"name": "execute_tool", "arguments": {"name": "up__count"}},
        {"name": "run_code", "arguments": {"code": "await call('up__count')"}},
        {"name": "scripts__saved"},
    ],
    ids=lambda params: params["name"],
)
def test_each_way_to_a_server_with_sessions_goes_to_the_callers_replica(
    params, server_era, is_needed
):
    up = replace(bundle_of("up", "count"), spec=BundleSpec("up", "mcp", era=server_era))
    scripts = bundle_of("scripts", "saved")
    [saved] = scripts.tools
    saved = replace(saved, body=saved.body | {"code": "await call('up__count')"})
    scripts = replace(scripts, spec=BundleSpec("scripts", "custom"), tools=(saved,))
    directory = Directory(bundles={"up": up, "scripts": scripts})
    caller = Caller("key:1", "agent", ("bundle:*",))
    catalog = build_catalog(directory, caller, Target.at("/mcp", "code"))
    message = read_message({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    assert needs_affinity(catalog, message, "modern") == is_needed
