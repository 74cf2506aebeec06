"""The API for fuzzing a bundle or a route on the call path."""

from django.http import Http404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from registry.api.errors import Conflict
from registry.api.permissions import require_allowed
from registry.api.serializing import StrictSerializer, Text
from registry.catalog.catalogs import Target
from registry.lib.lifecycle import stopping
from testbench.api.base import BenchView
from testbench.api.suite_runs import CaseResultSerializer
from testbench.fuzzing import bench_runs
from testbench.fuzzing.run import DEFAULT_EXAMPLES, MAX_EXAMPLES, MAX_SEED, Options, new_seed
from testbench.refusals import Refused
from testbench.runtime.runs import Run
from testbench.suites.reports import Report

# How soon a request that waits notices that the portal is stopping.
WAIT_SECONDS = 1


class FuzzRequestSerializer(StrictSerializer):
    serverId = Text(help_text="A bundle's ID.")
    routeKey = Text(help_text="A route's key. Give this or serverId.")
    tools = serializers.ListField(
        child=serializers.CharField(),
        default=list,
        help_text="Globs for the tools to call. Without any, the read-only tools are called.",
    )
    examples = serializers.IntegerField(
        min_value=1, max_value=MAX_EXAMPLES, default=DEFAULT_EXAMPLES
    )
    seed = serializers.IntegerField(min_value=0, max_value=MAX_SEED, required=False)


class FuzzReportSerializer(serializers.Serializer[object]):
    seed = serializers.IntegerField()
    passed = serializers.IntegerField()
    failed = serializers.IntegerField()
    results = CaseResultSerializer(many=True)
    cases = serializers.DictField(help_text="A suite with a case for each finding.")


class FuzzView(BenchView):
    @extend_schema(tags=["test"], request=FuzzRequestSerializer, responses=FuzzReportSerializer)
    def post(self, request: Request) -> Response:
        """Fuzz, and answer when the run has ended. 409 if it could not start, or was cut short."""
        require_allowed(self.access.has_role_in_any_team("tester"))
        fields = FuzzRequestSerializer().run_validation(request.data)
        bundle_id, route_key = fields.get("serverId"), fields.get("routeKey")
        if bool(bundle_id) == bool(route_key):
            raise serializers.ValidationError({"serverId": "Give either this or routeKey."})
        target = Target("route", route_key) if route_key else Target("bundle", bundle_id)
        title = f"{target.kind} {target.name}"
        catalog = self.bench.catalogs.get(self.access.caller, target)
        if catalog is None:
            raise Http404(f"There is no {title[:100]} for this caller.")
        options = Options(fields["tools"], fields["examples"], fields.get("seed", new_seed()))
        bench_runs.note_start(catalog, title, options)
        gateway = self.bench.gateway
        work = bench_runs.fuzz_work(gateway.path, gateway.outbound, catalog, options)
        run = Run(catalog.caller.id, title, {}, catalog.caller.secrets)
        try:
            self.bench.run_on_loop(self.bench.runs.start(run, work))
        except Refused as refusal:
            raise Conflict(str(refusal)) from None
        while not (run.has_ended or stopping.is_set()):
            run.wait(stopping.is_set, WAIT_SECONDS)
        if run.failure or run.is_cancelled or not run.has_ended:
            raise Conflict(run.failure or "The run was stopped.")
        cases = {finding.case_name: finding.as_case() for finding in run.findings}
        return Response({"seed": options.seed, **Report(run.results).as_json(), "cases": cases})
