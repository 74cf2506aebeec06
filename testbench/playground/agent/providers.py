"""Talking to an OpenAI-compatible endpoint. Slow to import, so only threads that need it do."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import httpx2
import openai
import openai.resources.chat
from yarl import URL

from registry.lib import limits
from registry.lib.jsontext import JsonObject, storable, to_text
from registry.outbound.http import Http, Response
from registry.protocol import as_object
from registry.protocol.failures import ReplyTooLarge, UpstreamFailure, as_sentence
from testbench.playground.agent.specs import ModelSpec, ProviderFailure, ProviderSpec
from testbench.playground.agent.turns import Reply, ToolCall, new_call_id
from testbench.variables import map_strings

MAX_MODELS = 2000
MAX_CALLS = 64
# A request goes again without one of these, if the vendor's refusal names it.
OPTIONAL = ("parallel_tool_calls", "temperature", "stream_options")

_ADVICE = {401: "Check its key.", 403: "Check its key.", 429: "That is a rate limit or a quota."}


class _GuardedTransport(httpx2.AsyncBaseTransport):
    """Through the portal's own HTTP client, and with no header from the process's environment."""

    def __init__(self, http: Http, provider: ProviderSpec) -> None:
        self._http, self._provider = http, provider

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        base, key = URL(self._provider.url), self._provider.key
        url = base.with_path(base.path.rstrip("/") + request.url.path, keep_query=True)
        headers = {
            k: request.headers[k] for k in ("accept", "content-type") if k in request.headers
        }
        headers |= {"authorization": f"Bearer {key}"} if key else {}
        exits, body = AsyncExitStack(), await request.aread()
        async with asyncio.timeout(self._provider.seconds):
            sending = self._http.request(request.method, str(url), headers, body or None)
            response = await exits.enter_async_context(sending)
        stream = _Body(response, exits, self._provider.seconds)
        described = {"content-type": response.content_type}
        return httpx2.Response(response.status, headers=described, stream=stream)


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: Response, exits: AsyncExitStack, seconds: float) -> None:
        self._response, self._exits, self._seconds = response, exits, seconds

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        # Leaving by way of the request turns a network error into an UpstreamFailure.
        async with self._exits:
            while chunk := await asyncio.wait_for(self._response.content.readany(), self._seconds):
                if (size := size + len(chunk)) > limits.UPSTREAM_BYTES:
                    raise ReplyTooLarge
                yield chunk

    async def aclose(self) -> None:
        await self._exits.aclose()


@asynccontextmanager
async def _client(http: Http, provider: ProviderSpec) -> AsyncIterator[openai.AsyncOpenAI]:
    """Raises ProviderFailure for whatever goes wrong on the way."""
    guarded = httpx2.AsyncClient(transport=_GuardedTransport(http, provider), trust_env=False)
    try:
        # The transport has the real URL and key.
        async with openai.AsyncOpenAI(
            base_url="http://provider", api_key="-", http_client=guarded, max_retries=0
        ) as client:
            yield client
    except (openai.OpenAIError, UpstreamFailure, TimeoutError, ValueError) as error:
        cause = error.__cause__ if isinstance(error, openai.APIConnectionError) else error
        message = provider.redactor.text(f"The provider {provider.name} {_clause(cause, provider)}")
        raise ProviderFailure(
            message[:1000], has_timed_out=isinstance(cause, TimeoutError)
        ) from None


def _clause(cause: BaseException | None, provider: ProviderSpec) -> str:
    if isinstance(cause, TimeoutError):
        return f"timed out: it was silent for {provider.seconds:g} s."
    if isinstance(cause, UpstreamFailure):
        return f"failed. {as_sentence(cause)}"
    if isinstance(cause, openai.APIStatusError):
        said = as_object(cause.body).get("message") or cause.body or ""
        text = said if isinstance(said, str) else to_text(said)
        text = "An HTML page. Is the URL right?" if text.lstrip().startswith("<") else text
        advice = _ADVICE.get(cause.status_code, "")
        return " ".join(f"answered HTTP {cause.status_code}. {advice} {text}".split())
    if isinstance(cause, openai.APIError):
        return f"broke off with an error: {cause.message}"
    return f"sent something that could not be read: {cause}"


async def list_models(http: Http, provider: ProviderSpec) -> list[str]:
    async with _client(http, provider) as client:
        page = await client.get("/models", cast_to=object)
    if not isinstance(listed := as_object(page).get("data"), list):
        raise ProviderFailure(
            f"The provider {provider.name} sent no list of models. Check its URL."
        )
    names = (as_object(each).get("id") for each in listed[:MAX_MODELS])
    return sorted({storable(name) for name in names if isinstance(name, str)})


async def complete(
    http: Http, model: ModelSpec, request: JsonObject, reply: Reply, on_change: Callable[[], None]
) -> str:
    """Fills the reply as it streams, and returns why it ended. Calls are set once whole."""
    request = {"model": model.name, "stream_options": {"include_usage": True}, **request}
    request = map_strings(request, lambda text, path: storable(text))
    async with _client(http, model.provider) as client:
        stream = await _open(client, model, request)
        pieces = _Pieces(reply)
        async with stream:
            async for chunk in stream:
                pieces.add(chunk.to_dict(warnings=False) if hasattr(chunk, "to_dict") else {})
                on_change()
    if not pieces.ending:
        raise ProviderFailure(f"The stream of {model.provider.name} ended before its reply did.")
    reply.calls = pieces.whole_calls()
    if reply.input_tokens is not None:
        reply.cost = model.cost(reply.input_tokens, reply.output_tokens or 0)
    return pieces.ending


async def _open(client: openai.AsyncOpenAI, model: ModelSpec, request: JsonObject) -> Any:
    while True:
        sent = {name: value for name, value in request.items() if name not in model.rejected}
        try:
            return await client.chat.completions.create(stream=True, **sent)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as refusal:
            if not (named := [n for n in OPTIONAL if n in sent and n in str(refusal).lower()]):
                raise
            model.rejected.add(named[0])


class _Pieces:
    """Vendors differ in what they leave out, so nothing about a chunk is taken for granted."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._calls: list[ToolCall] = []
        self._by_index: dict[str, ToolCall] = {}
        self.ending = ""

    def add(self, chunk: JsonObject) -> None:
        usage = as_object(chunk.get("usage"))
        if type(usage.get("prompt_tokens")) is int and type(usage.get("completion_tokens")) is int:
            self._reply.input_tokens = usage["prompt_tokens"]
            self._reply.output_tokens = usage["completion_tokens"]
        for choice in map(as_object, _listed(chunk.get("choices"))[:1]):
            delta = as_object(choice.get("delta"))
            self._reply.text += _text(delta.get("content")) + _text(delta.get("refusal"))
            for piece in _listed(delta.get("tool_calls")):
                self._add_to_call(as_object(piece))
            self.ending = _text(choice.get("finish_reason")) or self.ending

    def whole_calls(self) -> list[ToolCall]:
        """With new IDs: a vendor's may be missing, repeated, or refused by the next vendor."""
        for call in self._calls:
            call.id = new_call_id()
        return self._calls

    def _add_to_call(self, piece: JsonObject) -> None:
        index, call_id = str(piece.get("index")), _text(piece.get("id"))
        call = self._by_index.get(index)
        if call is None or (call_id and call.id and call_id != call.id):
            if len(self._calls) == MAX_CALLS:
                raise ProviderFailure(f"The model made more than {MAX_CALLS} calls in one reply.")
            self._calls.append(call := ToolCall(call_id, "", ""))
            self._by_index[index] = call
        function = as_object(piece.get("function"))
        name, arguments = _text(function.get("name")), function.get("arguments")
        call.function += name if name != call.function else ""
        call.arguments_text += (
            to_text(arguments) if isinstance(arguments, dict) else _text(arguments)
        )
        call.extra |= {key: piece[key] for key in ("extra_content",) if key in piece}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""
