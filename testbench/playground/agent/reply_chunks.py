"""Building a reply from a stream's chunks. Vendors differ, so any member may be missing."""

from typing import Any

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject, to_text
from registry.protocol import as_list, as_object
from testbench.json_values import as_string
from testbench.playground.agent import vendors
from testbench.playground.agent.specs import ProviderFailure
from testbench.playground.agent.turns import Reply, ToolCall, new_call_id

MAX_CALLS = 64

# The member that grows, in the kinds of reasoning block that come in pieces.
_GROWING_MEMBERS = {"reasoning.text": "text", "reasoning.summary": "summary"}


class ReplyBuilder:
    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._calls = _CallsBuilder()
        self.finish_reason = ""

    def add(self, chunk: JsonObject) -> None:
        usage = as_object(chunk.get("usage"))
        if type(usage.get("prompt_tokens")) is int and type(usage.get("completion_tokens")) is int:
            self._reply.input_tokens = usage["prompt_tokens"]
            self._reply.output_tokens = usage["completion_tokens"]
        for choice in map(as_object, as_list(chunk.get("choices"))[:1]):
            delta = as_object(choice.get("delta"))
            self._reply.text += _text_of(delta.get("content")) + as_string(delta.get("refusal"))
            self._add_reasoning(delta)
            self._calls.add(as_list(delta.get("tool_calls")))
            self.finish_reason = as_string(choice.get("finish_reason")) or self.finish_reason

    def finish_calls(self) -> list[ToolCall]:
        """Give the calls new IDs: a vendor's may be missing, repeated, or refused by another."""
        for call in self._calls.calls:
            call.id = new_call_id()
        return self._calls.calls

    def _add_reasoning(self, delta: JsonObject) -> None:
        extra = self._reply.extra
        for part in map(as_object, as_list(delta.get("content"))):
            if part.get("type") == "thinking":
                self._reply.thinking += _text_of(part.get("thinking"))
        for name in vendors.REASONING_TEXTS:
            if text := as_string(delta.get(name)):
                extra[name] = extra.get(name, "") + text
        for block in as_list(delta.get(vendors.REASONING_BLOCKS)):
            _add_block(extra.setdefault(vendors.REASONING_BLOCKS, []), as_object(block))
        if signature := delta.get(vendors.SIGNATURE):
            extra[vendors.SIGNATURE] = signature


def _add_block(blocks: list[JsonObject], piece: JsonObject) -> None:
    """A signature is over a whole block, so the pieces of one are joined."""
    member = _GROWING_MEMBERS.get(as_string(piece.get("type")))
    last = blocks[-1] if blocks else {}
    is_same_block = all(last.get(name) == piece.get(name) for name in ("type", "index"))
    if member and is_same_block and not last.get("signature"):
        text = as_string(last.get(member)) + as_string(piece.get(member))
        last |= {name: value for name, value in piece.items() if value} | {member: text}
    else:
        blocks.append(dict(piece))


class _CallsBuilder:
    """Sorts pieces into calls: by index, by ID, or else by where one call must have ended."""

    def __init__(self) -> None:
        self.calls: list[ToolCall] = []
        self._by_index: dict[str, ToolCall] = {}

    def add(self, pieces: list[Any]) -> None:
        named_in_chunk: set[str] = set()
        for piece in map(as_object, pieces):
            index = str(piece.get("index"))
            call_id = as_string(piece.get("id"))
            function = as_object(piece.get("function"))
            name = as_string(function.get("name"))
            given = function.get("arguments")
            arguments = to_text(given) if isinstance(given, dict) else as_string(given)
            has_index = piece.get("index") is not None

            call = self._by_index.get(index)
            if call_id and not has_index:
                call = next((each for each in self.calls if each.id == call_id), call)
            if call is None or _is_another_call(call, call_id, name, has_index=has_index):
                call = self._start(call_id, "")
            elif not call.id:
                # Without IDs, a repeated name or a second object of arguments starts a new call.
                is_named_again = bool(name) and index in named_in_chunk
                if is_named_again or _starts_anew(call.arguments_text, arguments):
                    call = self._start(call_id, name or call.function)
            self._by_index[index] = call

            if name:
                named_in_chunk.add(index)
            # Some vendors repeat the whole name in every piece.
            if name != call.function:
                call.function += name
            call.arguments_text += arguments
            if signature := piece.get(vendors.SIGNATURE):
                call.extra[vendors.SIGNATURE] = signature

    def _start(self, call_id: str, name: str) -> ToolCall:
        if len(self.calls) == MAX_CALLS:
            raise ProviderFailure(f"The model made more than {MAX_CALLS} calls in one reply.")
        self.calls.append(ToolCall(call_id, function=name, arguments_text=""))
        return self.calls[-1]


def _is_another_call(call: ToolCall, call_id: str, name: str, *, has_index: bool) -> bool:
    """Whether a piece's ID or name shows that it does not belong to the call."""
    if call_id and call.id and call_id != call.id:
        return True
    has_other_name = bool(name) and call.function not in ("", name)
    # Under one index, a name may come in pieces until the arguments begin.
    return has_other_name and (bool(call.arguments_text) or not has_index)


def _starts_anew(so_far: str, piece: str) -> bool:
    """Whether a piece of arguments opens an object after one that is whole."""
    if not (piece.lstrip().startswith("{") and so_far.rstrip().endswith("}")):
        return False
    try:
        jsontext.parse(so_far)
    except jsontext.InvalidJson:
        return False
    return True


def _text_of(content: Any) -> str:
    """Read a text, or the text parts of a list."""
    if not isinstance(content, list):
        return as_string(content)
    parts = [part for part in map(as_object, content) if part.get("type", "text") == "text"]
    return "".join(as_string(part.get("text")) for part in parts)
