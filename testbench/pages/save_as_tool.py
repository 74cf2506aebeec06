"""Save as tool: making a recorded script into a tool of a custom bundle."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpResponse

from gateway.models import Call
from gateway.records.bodies import has_gap
from registry.catalog import names
from registry.events.audit_trail import Author
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject, storable
from registry.lib.newlines import with_unix_newlines
from registry.models import Bundle, PortalState
from registry.protocol import as_object
from testbench.history.recorded_calls import parse_body
from testbench.pages.decorators import bench_view
from testbench.pages.inputs import json_object_in
from testbench.pages.navigation import mark_saved
from testbench.pages.visits import Visit
from testbench.refusals import Forbidden, Refused

_JSON_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
}


def proposal_context(visit: Visit, call: Call) -> dict[str, Any]:
    """Fill the form with the script, and with a schema for the arguments that it was tried with."""
    _require_admin(visit)
    # The user's own run has what a record may lack.
    whole = visit.bench.runs.find_call_record(visit.caller.id, call.pk)
    arguments = whole.arguments if whole else as_object(parse_body(call.arguments))
    custom = Bundle.objects.filter(kind=Bundle.Kind.CUSTOM)
    return {
        "code": arguments.get("code", ""),
        "is_whole": bool(whole) or call.replayable,
        "schema": jsontext.to_indented_text(_schema_for(as_object(arguments.get("args")))),
        "bundle_ids": custom.values_list("bundle_id", flat=True),
    }


@bench_view("POST")
def save(visit: Visit) -> HttpResponse:
    """The bundle's sync then publishes or holds the tool, as for any other edit."""
    _require_admin(visit)
    tool = _posted_tool(visit)
    bundle_id = storable(visit.form.get("bundle", "").strip())
    with transaction.atomic():
        PortalState.lock()
        bundle = Bundle.objects.filter(bundle_id=bundle_id).first()
        bundle = bundle or Bundle(bundle_id=bundle_id, kind=Bundle.Kind.CUSTOM)
        if bundle.kind != Bundle.Kind.CUSTOM:
            raise Refused(f"The bundle {bundle_id} is not of the kind custom. Choose another.")
        # The form may have been sent before.
        if tool not in bundle.custom_tools:
            _add_tool(visit, bundle, tool)
    return mark_saved(visit.render("history/saved_as_tool", {"bundle": bundle, "tool": tool}))


def _require_admin(visit: Visit) -> None:
    if not visit.caller.is_admin:
        raise Forbidden("Only an admin can save a script, since it runs with each caller's rights.")


def _schema_for(arguments: JsonObject) -> JsonObject:
    properties = {
        name: {} if value is None else {"type": _JSON_TYPES[type(value)]}
        for name, value in arguments.items()
    }
    return {"type": "object", "properties": properties, "required": list(arguments)}


def _posted_tool(visit: Visit) -> JsonObject:
    form = visit.form
    tool: JsonObject = {
        "name": form.get("name", "").strip(),
        "description": with_unix_newlines(form.get("description", "")).strip(),
        "inputSchema": json_object_in(form.get("schema", ""), "The input schema"),
        "code": with_unix_newlines(form.get("code", "")),
    }
    if not (tool["name"] and tool["description"]):
        raise Refused("The tool needs a name, and a description by which agents can find it.")
    if not names.is_legal(tool["name"]):
        raise Refused(f"The name is not valid. {names.ID_RULE}")
    if has_gap(tool["code"]):
        raise Refused("A part of the script was redacted or cut in the record. Type it again.")
    return tool | ({"annotations": {"readOnlyHint": True}} if "read_only" in form else {})


def _add_tool(visit: Visit, bundle: Bundle, tool: JsonObject) -> None:
    is_new = bundle.pk is None
    bundle.mask_secrets()
    tools = {each["name"]: each for each in bundle.custom_tools}
    if tool["name"] in tools and "replace" not in visit.form:
        raise Refused(
            f"The bundle already has a tool {tool['name']!r}. Tick Replace, or rename it."
        )
    bundle.custom_tools = list((tools | {tool["name"]: tool}).values())
    bundle.may_name_files = True
    try:
        bundle.full_clean()
    except ValidationError as error:
        raise Refused(" ".join(error.messages)) from None
    bundle.save()
    author = Author("from the Test Bench", visit.user)
    if is_new:
        author.added(bundle)
    else:
        author.changed(bundle, f"Saved a script as the tool {tool['name']}")
