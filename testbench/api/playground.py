"""The Playground's chat API: one message to a model or the rule-based planner, and its answer."""

from django.http.response import HttpResponseBase
from drf_spectacular.utils import extend_schema, extend_schema_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from registry.api.errors import problem
from registry.api.permissions import require_allowed
from registry.api.serializing import StrictSerializer, Text
from registry.lib.jsontext import JsonObject
from registry.secrets.redaction import Redactor
from registry.sources.base import Peer
from testbench.api.base import AnyText, BenchView
from testbench.models import ChatModel
from testbench.playground import chat_setup
from testbench.playground.agent.chat import Chat
from testbench.playground.agent.tool_runner import Approval, ToolRunner
from testbench.playground.agent.toolboxes import ResolvedCall
from testbench.playground.agent.turns import Answer, Controls, ToolCall
from testbench.refusals import Refused


@extend_schema_serializer(component_name="Question")
class ChatMessageSerializer(StrictSerializer):
    message = AnyText(trim_whitespace=True)
    routeKey = Text(help_text="Without it, everything that the caller may use.")
    model = Text(
        help_text="PROVIDER/NAME, or rules for the rule-based planner. Without it, the default "
        "model answers, or the planner if there is none."
    )
    approve = serializers.ListField(
        child=AnyText(),
        required=False,
        help_text="The names of tools that may run although they are not read-only.",
    )


class PendingCallSerializer(serializers.Serializer[object]):
    name = serializers.CharField(help_text="The tool's original name, as its server knows it.")
    exposedName = serializers.CharField()
    arguments = serializers.DictField()


class AgentCallSerializer(PendingCallSerializer):
    result = serializers.DictField()


class AgentReplySerializer(serializers.Serializer[object]):
    reply = serializers.CharField(help_text="Markdown.")
    planner = serializers.ChoiceField(["rules", "model"])
    toolCalls = AgentCallSerializer(many=True)
    pendingCalls = PendingCallSerializer(many=True)
    notices = serializers.ListField(child=serializers.CharField())


class ChatView(BenchView):
    @extend_schema(tags=["agent"], request=ChatMessageSerializer, responses=AgentReplySerializer)
    def post(self, request: Request) -> HttpResponseBase:
        """502 or 504 if the provider, or the route's outside server, failed."""
        require_allowed(self.access.may_test())
        fields = ChatMessageSerializer().run_validation(request.data)
        catalog = self.catalog(fields.get("routeKey"))
        model = chosen_model(fields.get("model"))
        spec = model.spec if model else None
        approved_names = set(fields.get("approve", []))

        async def approve(model_name: str, call: ResolvedCall) -> Approval:
            is_named = call.name in approved_names or call.exposed_name in approved_names
            return "approved" if is_named else "pending"

        gateway = self.bench.gateway
        toolbox = chat_setup.build_toolbox(self.bench, gateway.path, catalog)
        tools = ToolRunner(
            toolbox,
            Peer(owner=catalog.caller.id),
            Redactor(toolbox.secrets),
            approve,
            on_change=lambda: None,
            cuts_results=False,
        )
        rules = chat_setup.planner_rules()
        chat = Chat.create(gateway.outbound.http, tools, [spec], rules, Controls())
        turn = chat.new_turn(fields["message"])
        self.bench.run_on_loop(chat.take_turn([], turn))
        if model and spec:
            model.remember_rejections(spec)

        (answer,) = turn.answers
        body = _answer_as_json(answer) | {"planner": "model" if model else "rules"}
        if answer.error:
            return problem(504 if answer.has_timed_out else 502, answer.error, None, **body)
        return Response(body)


def chosen_model(name: str | None) -> ChatModel | None:
    """Find the named or the default model. Returns None for the rule-based planner."""
    models = chat_setup.all_models()
    try:
        return chat_setup.find_model(models, name or chat_setup.default_model_name(models))
    except Refused as refusal:
        raise serializers.ValidationError({"model": str(refusal)}) from None


def _answer_as_json(answer: Answer) -> JsonObject:
    made = [call for call in answer.calls if call.state != "pending"]
    pending = [call for call in answer.calls if call.state == "pending"]
    paragraphs = []
    if answer.replies and answer.replies[-1].text:
        paragraphs.append(answer.replies[-1].text)
    for call in pending:
        paragraphs.append(f"`{call.exposed_name}` was not run. Name it in `approve` to allow it.")
    return {
        "reply": "\n\n".join(paragraphs) or " ".join(answer.notices),
        "toolCalls": [_call_as_json(call) | {"result": call.result} for call in made],
        "pendingCalls": [_call_as_json(call) for call in pending],
        "notices": answer.notices,
    }


def _call_as_json(call: ToolCall) -> JsonObject:
    return {"name": call.name, "exposedName": call.exposed_name, "arguments": call.arguments}
