"""Requests to a model provider's OpenAI-compatible API.

The openai package is slow to import, so this module is imported only where it is needed.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import httpx2
import openai

# openai would import this on first use, which would stall the event loop.
import openai.resources.chat
from yarl import URL

from registry.lib.jsontext import JsonObject, storable, to_text
from registry.outbound.http import Http
from registry.outbound.httpx_adapter import httpx_client
from registry.protocol import as_list, as_object
from registry.protocol.failures import UpstreamFailure, as_sentence
from testbench.playground.agent.specs import (
    DEFAULT_OPTIONS,
    ModelSpec,
    ProviderFailure,
    ProviderSpec,
)
from testbench.playground.agent.turns import Reply, ToolCall, new_call_id
from testbench.variables import map_strings

MAX_MODELS = 2000
MAX_CALLS = 64
MAX_REASON_LENGTH = 300

_KEPT_HEADERS = ("accept", "content-type")
_ADVICE = {401: "Check its key.", 403: "Check its key.", 429: "That is a rate limit or a quota."}


def _to_provider(provider: ProviderSpec, request: httpx2.Request) -> tuple[str, dict[str, str]]:
    """Give a request its real URL and key.

    Nearly all of openai's headers are dropped, since it fills some from the process's environment.
    """
    base = URL(provider.url)
    url = base.with_path(base.path.rstrip("/") + request.url.path, keep_query=True)
    headers = {name: request.headers[name] for name in _KEPT_HEADERS if name in request.headers}
    if provider.key:
        headers["authorization"] = f"Bearer {provider.key}"
    return str(url), headers


@asynccontextmanager
async def _client(http: Http, provider: ProviderSpec) -> AsyncIterator[openai.AsyncOpenAI]:
    """Open a client for the provider. Whatever goes wrong with it raises ProviderFailure."""
    guarded = httpx_client(
        http, rewrite=partial(_to_provider, provider), silence_seconds=provider.seconds
    )
    try:
        # The URL and the key are placeholders, which _to_provider() replaces.
        async with openai.AsyncOpenAI(
            base_url="http://provider", api_key="-", http_client=guarded, max_retries=0
        ) as client:
            yield client
    except (openai.OpenAIError, UpstreamFailure, TimeoutError, ValueError) as error:
        cause = error.__cause__ if isinstance(error, openai.APIConnectionError) else error
        message = f"The provider {provider.name} {_describe(cause, provider)}"
        raise ProviderFailure(
            provider.redactor.text(message)[:1000], has_timed_out=isinstance(cause, TimeoutError)
        ) from None


def _describe(cause: BaseException | None, provider: ProviderSpec) -> str:
    """Word a failure so that it completes "The provider NAME …"."""
    if isinstance(cause, TimeoutError):
        return f"timed out: it was silent for {provider.seconds:g} s."
    if isinstance(cause, UpstreamFailure):
        return f"failed. {as_sentence(cause)}"
    if isinstance(cause, openai.APIStatusError):
        text = _message_of(cause)
        if text.lstrip().startswith("<"):
            text = "An HTML page. Is the URL right?"
        advice = _ADVICE.get(cause.status_code, "")
        return " ".join(f"answered HTTP {cause.status_code}. {advice} {text}".split())
    if isinstance(cause, openai.APIError):
        return f"broke off with an error: {cause.message}"
    return f"sent something that could not be read: {cause}"


def _message_of(error: openai.APIStatusError) -> str:
    detail = as_object(error.body).get("message") or error.body or ""
    return detail if isinstance(detail, str) else to_text(detail)


async def list_models(http: Http, provider: ProviderSpec) -> list[str]:
    """Ask the provider for the names of its models. Raises ProviderFailure."""
    async with _client(http, provider) as client:
        page = await client.get("/models", cast_to=object)
    listed = as_object(page).get("data")
    if not isinstance(listed, list):
        raise ProviderFailure(
            f"The provider {provider.name} sent no list of models. Check its URL."
        )
    names = (as_object(each).get("id") for each in listed[:MAX_MODELS])
    return sorted({storable(name) for name in names if isinstance(name, str)})


async def complete(
    http: Http, model: ModelSpec, request: JsonObject, reply: Reply, on_change: Callable[[], None]
) -> str:
    """Stream a chat completion into `reply`, and return its finish reason.

    The text grows as it arrives. The tool calls are set at the end, when they are whole.
    """
    request = {"model": model.name, "stream_options": DEFAULT_OPTIONS["stream_options"], **request}
    request = map_strings(request, lambda text, path: storable(text))
    async with _client(http, model.provider) as client:
        stream = await _open_stream(client, model, request)
        builder = _ReplyBuilder(reply)
        async with stream:
            async for chunk in stream:
                builder.add(chunk.to_dict(warnings=False) if hasattr(chunk, "to_dict") else {})
                on_change()
    if not builder.finish_reason:
        raise ProviderFailure(f"The stream of {model.provider.name} ended before its reply did.")
    reply.calls = builder.finish_calls()
    if reply.input_tokens is not None:
        reply.cost = model.cost(reply.input_tokens, reply.output_tokens or 0)
    return builder.finish_reason


async def _open_stream(client: openai.AsyncOpenAI, model: ModelSpec, request: JsonObject) -> Any:
    """Start the stream, leaving out the options that the model refuses.

    What goes into `model.rejected` holds for every user, so nothing that one user sends may put it
    there. The refusal must name only that option, at its default, and the retry must succeed.
    """
    reasons: dict[str, str] = {}
    rejected = set()
    while True:
        left_out = {*model.rejected, *model.refused_now, *reasons}
        sent = {name: value for name, value in request.items() if name not in left_out}
        try:
            stream = await client.chat.completions.create(stream=True, **sent)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as refusal:
            named = [name for name in _options_named_in(refusal) if name in sent]
            if not named:
                raise
            option = named[0]
            reasons[option] = model.provider.redactor.text(_message_of(refusal))[:MAX_REASON_LENGTH]
            if len(named) == 1 and sent[option] == DEFAULT_OPTIONS[option]:
                rejected.add(option)
        else:
            model.rejected.update(rejected)
            model.refused_now.update(reasons)
            return stream


def _options_named_in(refusal: openai.APIStatusError) -> list[str]:
    # A refusal's text may quote the whole request, so its `param` counts first.
    if refusal.param in list(DEFAULT_OPTIONS):
        return [str(refusal.param)]
    text = str(refusal).lower()
    return [name for name in DEFAULT_OPTIONS if name in text]


class _ReplyBuilder:
    """Builds a reply from chunks. Vendors differ, so any member of a chunk may be missing."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._calls: list[ToolCall] = []
        self._by_index: dict[str, ToolCall] = {}
        self.finish_reason = ""

    def add(self, chunk: JsonObject) -> None:
        usage = as_object(chunk.get("usage"))
        if type(usage.get("prompt_tokens")) is int and type(usage.get("completion_tokens")) is int:
            self._reply.input_tokens = usage["prompt_tokens"]
            self._reply.output_tokens = usage["completion_tokens"]
        for choice in map(as_object, as_list(chunk.get("choices"))[:1]):
            delta = as_object(choice.get("delta"))
            self._reply.text += _as_text(delta.get("content")) + _as_text(delta.get("refusal"))
            for piece in as_list(delta.get("tool_calls")):
                self._add_to_call(as_object(piece))
            self.finish_reason = _as_text(choice.get("finish_reason")) or self.finish_reason

    def finish_calls(self) -> list[ToolCall]:
        """Give the calls new IDs: a vendor's may be missing, repeated, or refused by another."""
        for call in self._calls:
            call.id = new_call_id()
        return self._calls

    def _add_to_call(self, piece: JsonObject) -> None:
        index = str(piece.get("index"))
        call_id = _as_text(piece.get("id"))
        call = self._by_index.get(index)
        # Some vendors give every call the same index, so a new ID also starts a new call.
        if call is None or (call_id and call.id and call_id != call.id):
            if len(self._calls) == MAX_CALLS:
                raise ProviderFailure(f"The model made more than {MAX_CALLS} calls in one reply.")
            call = ToolCall(call_id, function="", arguments_text="")
            self._calls.append(call)
            self._by_index[index] = call
        function = as_object(piece.get("function"))
        name = _as_text(function.get("name"))
        # Some vendors repeat the whole name in every piece.
        if name != call.function:
            call.function += name
        arguments = function.get("arguments")
        if isinstance(arguments, dict):
            call.arguments_text += to_text(arguments)
        else:
            call.arguments_text += _as_text(arguments)
        if "extra_content" in piece:
            call.extra["extra_content"] = piece["extra_content"]


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""
