"""Requests to a model provider's OpenAI-compatible API.

The openai package is slow to import, so this module is imported only where it is needed.
"""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import httpx2
import openai

# openai would import this on first use, which would stall the event loop.
import openai.resources.chat
from yarl import URL

from registry.lib.jsontext import JsonObject, storable
from registry.outbound.http import Http
from registry.outbound.httpx_adapter import httpx_client
from registry.protocol import as_object
from registry.protocol.failures import UpstreamFailure, as_sentence
from testbench.playground.agent.lessons import Attempts, Refusal
from testbench.playground.agent.reply_chunks import ReplyBuilder
from testbench.playground.agent.specs import ModelSpec, ProviderFailure, ProviderSpec
from testbench.playground.agent.turns import Reply
from testbench.playground.agent.vendors import KeyStyle
from testbench.variables import map_strings

MAX_MODELS = 2000
# How often one request is changed and sent again. A refusal may name one tool at a time.
MAX_ADJUSTMENTS = 16

_KEPT_HEADERS = ("accept", "content-type")
_ADVICE = {401: "Check its key.", 403: "Check its key.", 429: "That is a rate limit or a quota."}


def _to_provider(
    provider: ProviderSpec, style: KeyStyle, request: httpx2.Request
) -> tuple[str, dict[str, str]]:
    """Give a request its real URL and key.

    Nearly all of openai's headers are dropped, since it fills some from the process's environment.
    """
    base = URL(provider.url)
    url = base.with_path(base.path.rstrip("/") + request.url.path, keep_query=True)
    headers = {name: request.headers[name] for name in _KEPT_HEADERS if name in request.headers}
    headers |= style.other_headers
    if provider.key:
        headers[style.header] = style.prefix + provider.key
    return str(url.update_query(style.query) if style.query else url), headers


@asynccontextmanager
async def _client(
    http: Http, provider: ProviderSpec, style: KeyStyle
) -> AsyncIterator[openai.AsyncOpenAI]:
    """Open a client for the provider. Whatever goes wrong with it raises ProviderFailure."""
    if provider.fault:
        raise ProviderFailure(f"The provider {provider.name} cannot be used: {provider.fault}.")
    guarded = httpx_client(
        http, rewrite=partial(_to_provider, provider, style), silence_seconds=provider.seconds
    )
    try:
        # The URL and the key are placeholders, which _to_provider() replaces.
        async with openai.AsyncOpenAI(
            base_url="http://provider", api_key="-", http_client=guarded, max_retries=0
        ) as client:
            yield client
    except (openai.OpenAIError, UpstreamFailure, TimeoutError, ValueError) as error:
        cause = error.__cause__ if isinstance(error, openai.APIConnectionError) else error
        raise _failure(provider, cause) from None


def _failure(
    provider: ProviderSpec, cause: BaseException | None, advice: str = ""
) -> ProviderFailure:
    message = f"The provider {provider.name} {_describe(cause, provider)}"
    return ProviderFailure(
        f"{provider.redactor.text(message)[:1000]} {advice}".rstrip(),
        has_timed_out=isinstance(cause, TimeoutError),
    )


def _describe(cause: BaseException | None, provider: ProviderSpec) -> str:
    """Word a failure so that it completes "The provider NAME …"."""
    if isinstance(cause, TimeoutError):
        return f"timed out: it was silent for {provider.seconds:g} s."
    if isinstance(cause, UpstreamFailure):
        return f"failed. {as_sentence(cause)}"
    if isinstance(cause, openai.APIStatusError):
        text = Refusal.from_body(cause.body).message
        if text.lstrip().startswith("<"):
            text = "It sent an HTML page. Is the URL right?"
        advice = _ADVICE.get(cause.status_code, "")
        return " ".join(f"answered HTTP {cause.status_code}. {advice} {text}".split())
    if isinstance(cause, openai.APIError):
        return f"broke off with an error: {cause.message}"
    return f"sent something that could not be read: {cause}"


async def list_models(http: Http, provider: ProviderSpec) -> list[str]:
    """Ask the provider for the names of its models. Raises ProviderFailure."""
    page = await _get_models(http, provider, *provider.vendor.listing_keys)
    # Some vendors send the bare list.
    listed = as_object(page).get("data", page)
    if not isinstance(listed, list):
        raise ProviderFailure(
            f"The provider {provider.name} sent no list of models. Check its URL."
        )
    names = (as_object(each).get("id") for each in listed[:MAX_MODELS])
    return sorted({storable(name) for name in names if isinstance(name, str)})


async def _get_models(
    http: Http, provider: ProviderSpec, style: KeyStyle, *later_styles: KeyStyle
) -> object:
    async with _client(http, provider, style) as client:
        try:
            return await client.get("/models", cast_to=object)
        except (openai.AuthenticationError, openai.BadRequestError) as error:
            said = Refusal.from_body(error.body).message
            for other in later_styles:
                if re.search(other.asked_for_by, said, re.IGNORECASE):
                    return await _get_models(http, provider, other)
            raise


async def complete(
    http: Http, model: ModelSpec, request: JsonObject, reply: Reply, on_change: Callable[[], None]
) -> str:
    """Stream a chat completion into `reply`, and return its finish reason.

    The text grows as it arrives. The tool calls are set at the end, when they are whole.
    """
    request = map_strings({"model": model.name, **request}, lambda text, path: storable(text))
    async with _client(http, model.provider, model.provider.vendor.chat_key) as client:
        stream = await _open_stream(client, model, request)
        builder = ReplyBuilder(reply)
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
    """Start the stream. A refused request is sent again if the refusal says what to change."""
    attempts = Attempts(model, request)
    adjustments = 0
    while True:
        body = attempts.body()
        try:
            # The library would refuse a vendor's own options as arguments.
            stream = await client.chat.completions.create(
                model=body.pop("model"), messages=body.pop("messages"), stream=True, extra_body=body
            )
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            refusal = Refusal.from_body(error.body)
            adjustments += 1
            if adjustments <= MAX_ADJUSTMENTS and attempts.adjust(refusal):
                continue
            if named := [name for name in model.options if refusal.names(name)]:
                advice = f"An admin has set {named[0]} in this model's request options."
                raise _failure(model.provider, error, advice) from None
            raise
        attempts.accept()
        return stream
