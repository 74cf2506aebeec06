"""Setting up a chat from what the database holds, for the Playground and the API alike."""

from collections.abc import Collection, Sequence

from gateway.callpath.path import CallPath
from registry.catalog.catalogs import Catalog
from registry.models import PortalSettings
from testbench.models import ChatModel, PlannerRule
from testbench.playground.agent.planner import Rule
from testbench.playground.agent.toolboxes import GatewayToolbox, OutsideToolbox, Toolbox
from testbench.playground.agent.turns import RULES
from testbench.playground.outside_server import outside_server
from testbench.raw_client.servers import Server
from testbench.raw_client.wires import OutsideWire
from testbench.refusals import Refused
from testbench.runtime.service import Bench

# What OpenAI takes in one request.
MAX_TOOLS_OFFERED = 128
MAX_COLUMNS = 4


def all_models() -> list[ChatModel]:
    return list(ChatModel.objects.select_related("provider"))


def default_model(models: Sequence[ChatModel]) -> str:
    return next((str(model) for model in models if model.is_default), RULES)


def find_model(models: Sequence[ChatModel], name: str) -> ChatModel | None:
    """By PROVIDER/NAME, or by a name that only one provider has. None is the planner."""
    found = [m for m in models if str(m) == name] or [m for m in models if m.name == name]
    if name != RULES and len(found) != 1:
        choices = ", ".join([RULES, *map(str, found or models)][:30])
        raise Refused(
            f"The model {name[:200]!r} is {'ambiguous' if found else 'unknown'}. Use: {choices}"
        )
    return None if name == RULES else found[0]


def planner_rules() -> list[Rule]:
    return [row.rule for row in PlannerRule.objects.filter(enabled=True)]


def toolbox_for(
    bench: Bench, path: CallPath, catalog: Catalog, meta: bool | None, switched_off: Collection[str]
) -> tuple[Toolbox, frozenset[str]]:
    """With the secrets that its results must lose. Only a route has a mode of its own."""
    if outside := outside_server(catalog):
        wire = OutsideWire(bench.gateway.outbound.http, outside.url, outside.request_headers)
        server = Server(wire, seconds=PortalSettings.current().call_timeout_seconds)
        return OutsideToolbox(path, catalog, switched_off, server, outside.redactor), frozenset(
            outside.redactor.secrets
        )
    if meta is None and catalog.route is None:
        meta = len(catalog.tools.exposed.keys() - switched_off) > MAX_TOOLS_OFFERED
    if meta is not None and meta != catalog.is_meta:
        catalog = catalog.at(catalog.target._replace(meta=meta))
    return GatewayToolbox(path, catalog, switched_off), frozenset()
