"""Setting up a chat from what the database holds, for the Playground and the chat API alike."""

from collections.abc import Collection, Sequence

from gateway.callpath.path import CallPath
from registry.catalog.catalogs import Catalog
from registry.lib.threads import in_thread
from registry.models import PortalSettings
from registry.sources.spec import BundleSpec
from registry.transports.endpoints import RemoteEndpoint
from testbench.models import ChatModel, PlannerRule
from testbench.playground.agent.outside_toolbox import OutsideToolbox
from testbench.playground.agent.planner import Rule
from testbench.playground.agent.toolboxes import MAX_TOOLS_OFFERED, GatewayToolbox, Toolbox
from testbench.playground.agent.turns import PLANNER_NAME
from testbench.playground.outside_server import outside_server
from testbench.raw_client.servers import ServerSpec
from testbench.refusals import Refused
from testbench.runtime.service import Bench

MAX_NAMES_SUGGESTED = 30


def all_models() -> list[ChatModel]:
    return list(ChatModel.objects.select_related("provider"))


def default_model_name(models: Sequence[ChatModel]) -> str:
    return next((str(model) for model in models if model.is_default), PLANNER_NAME)


def find_model(models: Sequence[ChatModel], name: str) -> ChatModel | None:
    """Find a model by PROVIDER/NAME, or by a name that only one provider has.

    A provider's former names count too. Returns None for the rule-based planner. Raises Refused for
    an unknown or ambiguous name.
    """
    if name == PLANNER_NAME:
        return None
    matches = _models_named(models, name)
    if len(matches) == 1:
        return matches[0]
    problem = "ambiguous" if matches else "unknown"
    names = [PLANNER_NAME, *(str(model) for model in matches or models)]
    suggestions = ", ".join(names[:MAX_NAMES_SUGGESTED])
    raise Refused(f"The model {name[:200]!r} is {problem}. Use: {suggestions}")


def present_name(models: Sequence[ChatModel], name: str) -> str:
    """Update a stored model name after its provider was renamed. An unknown name is kept."""
    matches = [] if name == PLANNER_NAME else _models_named(models, name)
    return str(matches[0]) if len(matches) == 1 else name


def _models_named(models: Sequence[ChatModel], name: str) -> list[ChatModel]:
    return (
        [model for model in models if str(model) == name]
        or [model for model in models if name in model.former_labels]
        or [model for model in models if model.name == name]
    )


def planner_rules() -> list[Rule]:
    return [row.rule for row in PlannerRule.objects.filter(enabled=True)]


def build_toolbox(
    bench: Bench,
    path: CallPath,
    catalog: Catalog,
    mode: str | None = None,
    switched_off: Collection[str] = (),
) -> Toolbox:
    """Choose where a chat's tools come from, and in which mode they are offered.

    If `mode` is None, a route has its own mode. Anything else is in meta mode only if it has too
    many tools to offer.
    """
    if outside := outside_server(catalog):
        seconds = PortalSettings.current().call_timeout_seconds

        def server_at(spec: BundleSpec) -> ServerSpec:
            endpoint = RemoteEndpoint(bench.gateway.outbound.http, spec.url, spec.request_headers)
            return ServerSpec(endpoint, seconds=seconds)

        async def find_outside(renewed: Catalog) -> BundleSpec | None:
            return await in_thread(outside_server, renewed)

        return OutsideToolbox(path, catalog, switched_off, outside, server_at, find_outside)
    if mode is None and catalog.route is None:
        count = len(catalog.tools.for_models.exposed.keys() - switched_off)
        mode = "meta" if count > MAX_TOOLS_OFFERED else "full"
    if mode is not None and mode != catalog.mode:
        catalog = catalog.at(catalog.target._replace(mode=mode))
    return GatewayToolbox(path, catalog, switched_off)
