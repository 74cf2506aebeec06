"""How vendors depart from OpenAI's chat API. This is data only, and the one place for it.

A *quirk* is something that a model rejects. A vendor's quirks hold for all of its models. One
model's own are learned from the wordings below, or set by an admin.
"""

import re
from dataclasses import dataclass, field

# The tool names that every vendor accepts.
LEGAL_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True)
class Quirk:
    # Completes "The model rejects …".
    label: str
    # Patterns for the refusals that state it.
    wordings: tuple[str, ...]
    # What the user is told, if the answer may be different for it.
    notice: str = ""


def _unsupported(name: str) -> tuple[str, ...]:
    """The ways to say that a member is not taken at all, whatever its value."""
    quoted = rf"[`'\"]?\b{name}\b[`'\"]?"
    kind = "(?:request |keyword )?(?:parameter|argument|field|name|property)s?(?: supplied)?"
    return (
        rf"(?:unsupported|unknown|unrecognized|unexpected|does not support) {kind}:? \[?{quoted}",
        rf"{quoted} (?:parameter )?is (?:not supported|unsupported|deprecated)",
        rf"{quoted}: extra inputs are not permitted",
    )


TEMPERATURE = "temperature"
SEVERAL_CALLS = "parallel_tool_calls"
STREAM_OPTIONS = "stream_options"
TOOLS_WITH_REASONING = "tools_with_reasoning"
MISSING_REASONING = "missing_reasoning"
RETURNED_REASONING = "returned_reasoning"
MISSING_REPLY = "missing_reply"

# The names are stored with each model.
QUIRKS = {
    TEMPERATURE: Quirk(
        "the temperature",
        (
            *_unsupported(TEMPERATURE),
            # OpenAI, and then Moonshot.
            r"'temperature' does not support [\d.]+ with this model\. only the default",
            r"invalid temperature: only [\d.]+ is allowed for this model",
        ),
        "This model rejects the temperature, so it was left out.",
    ),
    SEVERAL_CALLS: Quirk(
        "the option parallel_tool_calls",
        _unsupported(SEVERAL_CALLS),
        "This model rejects several tool calls in one reply, so that is off.",
    ),
    STREAM_OPTIONS: Quirk("the option stream_options", _unsupported(STREAM_OPTIONS)),
    TOOLS_WITH_REASONING: Quirk(
        "tools, unless reasoning_effort is none",
        (r"to use function tools,[\w /]{0,40} set reasoning_effort to ['\"]none['\"]",),
        "This model takes tools only with its reasoning off, so reasoning_effort was none.",
    ),
    MISSING_REASONING: Quirk(
        "earlier replies that have no reasoning_content",
        (
            # DeepSeek, and then Moonshot.
            r"`?reasoning_content`? in the thinking mode must be passed back",
            r"reasoning_content is missing in assistant tool call message",
        ),
    ),
    RETURNED_REASONING: Quirk(
        "its own reasoning in earlier replies",
        _unsupported("(?:reasoning_content|reasoning_details|extra_content|reasoning)"),
    ),
    MISSING_REPLY: Quirk(
        "a user's message that follows no reply",
        # Mistral, and then the chat templates that vLLM and llama.cpp run.
        (r"unexpected role 'user' after role 'tool'", r"conversation roles must alternate"),
    ),
}

# A refusal whose sentence has one of these holds only for some requests, so it teaches nothing.
CONDITION = (
    r"\b(?:when|while|unless|if|together|combination|mode|above|below|temporarily"
    r"|with(?! (?:this|the) model))\b"
)

# How a refusal points at one tool: by its place in the list, or by its name. Gemini's comes first,
# since it puts all functions into tools[0].
TOOL_PLACES = (r"function_declarations\[(\d{1,5})\]", r"\btools[.\[](\d{1,5})\b")
TOOL_NAME = r"invalid schema for function '([\w-]+)'"

# The members of a reply that a model wants back, by how their pieces are put together.
REASONING_TEXTS = ("reasoning_content", "reasoning")
REASONING_BLOCKS = "reasoning_details"
SIGNATURE = "extra_content"


@dataclass(frozen=True)
class KeyStyle:
    """How a request carries the key."""

    header: str
    prefix: str = ""
    # A pattern for the refusals that ask for this style.
    asked_for_by: str = ""
    other_headers: dict[str, str] = field(default_factory=dict)
    query: dict[str, str] = field(default_factory=dict)


_BEARER = KeyStyle("authorization", "Bearer ", asked_for_by="bearer|authoriz|authentic|api.?key")
_AZURE = KeyStyle("api-key")
# Anthropic's compatibility layer does not cover /models, which lists only 20 unless told otherwise.
_ANTHROPIC = KeyStyle(
    "x-api-key",
    asked_for_by="x-api-key|anthropic-version|invalid bearer token",
    other_headers={"anthropic-version": "2023-06-01"},
    query={"limit": "1000"},
)


@dataclass(frozen=True)
class Vendor:
    label: str
    # Empty if each customer has their own.
    url: str = ""
    chat_key: KeyStyle = _BEARER
    # For /models. A later one is tried if a refusal asks for it, as it may behind a proxy.
    listing_keys: tuple[KeyStyle, ...] = (_BEARER, _ANTHROPIC)
    quirks: tuple[str, ...] = ()


OTHER = "other"

# By the name of the preset, which is stored with each provider.
VENDORS = {
    OTHER: Vendor("Any OpenAI-compatible endpoint"),
    "openai": Vendor("OpenAI", "https://api.openai.com/v1"),
    "azure": Vendor("Azure OpenAI", chat_key=_AZURE, listing_keys=(_AZURE,)),
    "anthropic": Vendor(
        "Anthropic", "https://api.anthropic.com/v1", listing_keys=(_ANTHROPIC, _BEARER)
    ),
    "gemini": Vendor("Gemini", "https://generativelanguage.googleapis.com/v1beta/openai"),
    "deepseek": Vendor("DeepSeek", "https://api.deepseek.com", quirks=(MISSING_REASONING,)),
    "mistral": Vendor("Mistral", "https://api.mistral.ai/v1", quirks=(MISSING_REPLY,)),
    "moonshot": Vendor("Moonshot", "https://api.moonshot.ai/v1", quirks=(MISSING_REASONING,)),
    "dashscope": Vendor("DashScope", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"),
    "ollama": Vendor("Ollama", "http://localhost:11434/v1"),
    "vllm": Vendor("vLLM", "http://localhost:8000/v1"),
}
