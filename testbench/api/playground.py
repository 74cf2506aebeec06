"""One question to an agent."""

from django.http.response import HttpResponseBase
from drf_spectacular.utils import extend_schema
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
from testbench.playground import chat_setup
from testbench.playground.agent.chat import Chat
from testbench.playground.agent.tool_use import ToolUse
from testbench.playground.agent.toolboxes import ResolvedCall
from testbench.playground.agent.turns import Answer, Controls, ToolCall
from testbench.refusals import Refused


class QuestionSerializer(StrictSerializer):
    message = AnyText(trim_whitespace=True)
    routeKey = Text(help_text="Without it, everything that the caller may use.")
    model = Text(help_text="PROVIDER/NAME, or rules. Without it, the default model or else rules.")
    approve = serializers.ListField(
        child=AnyText(), required=False, help_text="Tools that may run though not read-only."
    )


class PendingCallSerializer(serializers.Serializer[object]):
    name = serializers.CharField(help_text="As its server knows it.")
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
    @extend_schema(tags=["agent"], request=QuestionSerializer, responses=AgentReplySerializer)
    def post(self, request: Request) -> HttpResponseBase:
        """502 or 504 if the provider, or the route's outside server, failed."""
        require_allowed(self.access.may_test())
        fields = QuestionSerializer().run_validation(request.data)
        catalog, models = self.catalog(fields.get("routeKey")), chat_setup.all_models()
        try:
            model = chat_setup.find_model(
                models, fields.get("model") or chat_setup.default_model(models)
            )
        except Refused as refusal:
            raise serializers.ValidationError({"model": str(refusal)}) from None

        async def approve(model_name: str, meant: ResolvedCall) -> bool | None:
            return bool({meant.name, meant.exposed_name} & set(fields.get("approve", []))) or None

        gateway, spec = self.bench.gateway, model.spec if model else None
        toolbox, secrets = chat_setup.toolbox_for(self.bench, gateway.path, catalog, None, ())
        peer = Peer(owner=catalog.caller.id)
        tools = ToolUse(toolbox, peer, Redactor(secrets), approve, lambda: None, cuts_results=False)
        chat = Chat.of(gateway.outbound.http, tools, [spec], chat_setup.planner_rules(), Controls())
        self.bench.wait(chat.take([], turn := chat.turn_for(fields["message"])))
        if model and spec:
            model.remember_rejections(spec)
        (answer,) = turn.answers
        body = _body(answer) | {"planner": "model" if model else "rules"}
        if answer.error:
            return problem(504 if answer.has_timed_out else 502, answer.error, None, **body)
        return Response(body)


def _body(answer: Answer) -> JsonObject:
    def named(call: ToolCall) -> JsonObject:
        return {"name": call.name, "exposedName": call.exposed_name, "arguments": call.arguments}

    pending = [call for call in answer.calls if call.state == "pending"]
    waits = [
        f"`{call.exposed_name}` was not run. Name it in `approve` to allow it." for call in pending
    ]
    last_words = answer.replies[-1].text if answer.replies else ""
    return {
        "reply": "\n\n".join(filter(None, [last_words, *waits])) or " ".join(answer.notices),
        "toolCalls": [
            named(c) | {"result": c.result} for c in answer.calls if c.state != "pending"
        ],
        "pendingCalls": list(map(named, pending)),
        "notices": answer.notices,
    }
