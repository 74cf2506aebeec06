"""What a server asks in mid-call, as a form for the user, and the answer that the server gets."""

from functools import cached_property

from registry.lib import addresses
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, as_object
from registry.protocol.questions import PendingQuestion
from testbench.forms.shapes import Shape, shape_of

ELICITATION = "elicitation/create"
SAMPLING = "sampling/createMessage"
# The Playground's own question, before a tool that is not read-only runs.
APPROVAL = "approval"
# The buttons of a question. Only an approval has "always".
ACTIONS = ("accept", "decline", "cancel", "always")
# The code that the specification shows for a sampling request that the user rejects.
SAMPLING_REJECTED = -1

_SAMPLING_SCHEMA = {
    "properties": {"reply": {"type": "string", "description": "What the model answers."}},
    "required": ["reply"],
}


class Question(PendingQuestion):
    @property
    def is_sampling(self) -> bool:
        return self.method == SAMPLING

    @property
    def is_approval(self) -> bool:
        return self.method == APPROVAL

    @property
    def is_by_url(self) -> bool:
        return self.params.get("mode") == "url"

    @property
    def has_form(self) -> bool:
        return not (self.is_by_url or self.is_approval)

    @property
    def schema(self) -> JsonObject:
        if self.is_sampling:
            return _SAMPLING_SCHEMA
        return as_object(self.params.get("requestedSchema"))

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self.schema)

    @property
    def link(self) -> str:
        """The question's URL if it is safe to link to, which only an HTTP URL is."""
        url = self.params.get("url")
        return url if isinstance(url, str) and not addresses.url_problem(url) else ""

    def answer_for(self, action: str, content: JsonObject) -> JsonObject | RpcError:
        """Build what the server is told when the user takes that action."""
        if self.is_sampling:
            if action != "accept":
                return RpcError(SAMPLING_REJECTED, "The user rejected the sampling request")
            text = {"type": "text", "text": content.get("reply", "")}
            return {"role": "assistant", "content": text, "model": "user", "stopReason": "endTurn"}
        if action == "accept" and self.has_form:
            return {"action": action, "content": content}
        return {"action": action}
