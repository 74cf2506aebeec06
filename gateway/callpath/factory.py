"""The one place where a call path is assembled.

The gateway, the edge, the bench's connections and stored suites all come here, so an interceptor
that joins the list below holds for each of them.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from gateway.callpath.interceptors import Handler, Interceptor
from gateway.callpath.interceptors.bundle_masks import apply_bundle_masks
from gateway.callpath.interceptors.policies import ApplyPolicies, PolicyStep
from gateway.callpath.interceptors.recording import RecordCall
from gateway.callpath.interceptors.rights import CancelOnLostRights, RequireRights
from gateway.callpath.interceptors.trace_context import pass_on_trace_context
from gateway.callpath.interceptors.uris import expose_uris
from gateway.callpath.path import CallPath, SystemResource, ToolSearch
from gateway.callpath.records import CallRecord
from gateway.callpath.rights import Rights
from gateway.callpath.sending import send
from gateway.callpath.upstreams import Upstreams
from gateway.long_results.kept import ResultStore
from gateway.scripts.sandbox import Sandbox
from gateway.scripts.tools import RunSavedScripts
from registry.policies.published import Action


def build_call_path(
    upstreams: Upstreams,
    tool_search: ToolSearch,
    record: Callable[[CallRecord], None],
    *,
    rights: Rights | None = None,
    policy_steps: Mapping[Action, PolicyStep] | None = None,
    outer_interceptors: Sequence[Interceptor] = (),
    system_resources: Sequence[SystemResource] = (),
    sandbox: Sandbox | None = None,
    result_store: ResultStore | None = None,
) -> CallPath:
    """`policy_steps` carry out the actions that need the database or the network.

    `outer_interceptors` wrap the recording: they see the record, and add no time to it. Whoever
    makes a path closes its `sandbox`.
    """
    rights = rights or Rights()
    # Outermost first. A request passes them from top to bottom, and its reply from bottom to top.
    interceptors: list[Interceptor] = [
        apply_bundle_masks,
        RequireRights(rights, record),
        *outer_interceptors,
        RecordCall(record),
        CancelOnLostRights(rights),
        ApplyPolicies(policy_steps or {}),
        pass_on_trace_context,
        expose_uris,
        RunSavedScripts(lambda: path),
    ]
    handler: Handler = partial(send, upstreams)
    for interceptor in reversed(interceptors):
        handler = partial(interceptor, proceed=handler)
    path: CallPath = CallPath(
        handler,
        upstreams,
        tool_search,
        record,
        rights,
        system_resources,
        sandbox or Sandbox(),
        result_store,
    )
    return path
