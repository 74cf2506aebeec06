from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

import nh3
from django import template
from django.urls import reverse
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import JsonLexer

from gateway.models import Call
from registry.lib.jsontext import storable, to_indented_text
from testbench.calls.calling import CALL
from testbench.calls.rendering import Rendering, render_result

register = template.Library()

# No images, since loading one would tell its host what the model put into its URL.
_markdown = (
    MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")
)
_cleaner = nh3.Cleaner(
    tags=nh3.ALLOWED_TAGS - {"img", "area", "map"},
    url_schemes={"http", "https", "mailto"},
    set_tag_attribute_values={"a": {"target": "_blank"}},
)

# Beyond these, a page would take seconds to draw.
HIGHLIGHTED_CHARACTERS = 100_000
SHOWN_CHARACTERS = 1_000_000


@register.simple_tag
def bench_url(view: str, query: Mapping[str, Any] | None = None, /, **more: Any) -> str:
    given = {name: value for name, value in {**(query or {}), **more}.items() if value}
    encoded = urlencode(given, errors="backslashreplace")
    return reverse(f"bench:{view}") + (f"?{encoded}" if encoded else "")


@register.filter
def as_text(text: str) -> SafeString:
    if len(text) <= SHOWN_CHARACTERS:
        return escape(text)
    note = f"… {len(text) - SHOWN_CHARACTERS:,} more characters are not shown."
    return format_html('{}<span class="muted">{}</span>', text[:SHOWN_CHARACTERS], note)


@register.filter
def as_json(value: Any) -> SafeString:
    return highlighted(to_indented_text(value))


@register.filter
def highlighted(text: str) -> SafeString:
    if len(text) > HIGHLIGHTED_CHARACTERS:
        return as_text(text)
    return mark_safe(highlight(text, JsonLexer(), HtmlFormatter(nowrap=True)).rstrip("\n"))


@register.filter
def duration(milliseconds: float) -> str:
    if milliseconds >= 1000:
        return f"{milliseconds / 1000:.2f} s"
    return f"{milliseconds:.{1 if milliseconds < 10 else 0}f} ms"


@register.filter
def outcome_label(outcome: str) -> str:
    return str(Call.Outcome(outcome).label)


@register.filter
def pairs_of(mapping: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """For keys that users choose: a template would take one named "items" for the method."""
    return list(mapping.items())


@register.filter
def markdown(text: str) -> SafeString:
    if len(text) > HIGHLIGHTED_CHARACTERS:
        return format_html('<pre class="code">{}</pre>', as_text(text))
    return mark_safe(_cleaner.clean(_markdown.render(storable(text))))


@register.filter
def tool_rendering(result: Any) -> Rendering:
    return render_result(CALL, result)


@register.filter
def dollars(cost: float) -> str:
    return f"${cost:.2f}" if cost >= 1 else f"${cost:.6f}".rstrip("0").removesuffix(".")
