"""Reading a provider's refusal, and finding what it says should be different in the request.

A lesson holds for every user from then on, so it needs the refusal's own words. A refusal that
merely mentions an option, or points at a tool, changes one answer and no more.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from registry.lib.jsontext import JsonObject, to_text
from registry.protocol import as_list, as_object
from testbench.playground.agent import vendors
from testbench.playground.agent.request_bodies import DEFAULT_OPTIONS, fitted
from testbench.playground.agent.specs import ModelSpec

# The patterns run on the event loop, and a refusal may quote the whole request.
MAX_READ_LENGTH = 8000
MAX_REASON_LENGTH = 300

_SENTENCE_END = re.compile(r"\.\s|\n")


@dataclass(frozen=True)
class Refusal:
    message: str
    # The member of the request that it is about, if it says.
    param: str = ""

    @classmethod
    def from_body(cls, body: object) -> Self:
        """Read an error's body, or its `error` member."""
        # Gemini puts it into a list.
        if isinstance(body, list) and body:
            body = as_object(body[0]).get("error", body)
        error = as_object(body)
        detail = error.get("message") or error.get("detail") or body or ""
        # Mistral lists pydantic's errors. Their `input`, which quotes the request, is not read.
        faults = as_list(as_object(detail).get("detail", detail))
        if faults and all("msg" in as_object(fault) for fault in faults):
            detail = "\n".join(map(_describe_fault, faults))
        message = detail if isinstance(detail, str) else to_text(detail)
        param = error.get("param")
        return cls(message, param if isinstance(param, str) else "")

    def names(self, member: str) -> bool:
        """Whether it is about a member of the request. Its `param` counts before its text."""
        if self.param:
            return re.split(r"[.\[]", self.param)[0] == member
        pattern = rf"\b{re.escape(member)}\b"
        return re.search(pattern, self.message[:MAX_READ_LENGTH], re.IGNORECASE) is not None


def _describe_fault(fault: JsonObject) -> str:
    place = ".".join(str(step) for step in as_list(fault.get("loc")) if step != "body")
    return f"{place}: {fault['msg']}"


@dataclass
class Attempts:
    """One request, as it is changed after each refusal. The model learns nothing until accept()."""

    model: ModelSpec
    request: JsonObject
    _learned: dict[str, str] = field(default_factory=dict)
    _refused_now: dict[str, str] = field(default_factory=dict)
    _refused_tools: dict[str, str] = field(default_factory=dict)

    def body(self, *further_quirks: str) -> JsonObject:
        model = self.model
        quirks = {*model.quirks, *self._learned, *self._refused_now, *further_quirks}
        left_out = {*model.refused_tools, *self._refused_tools}
        return fitted(self.request, model.options, quirks, left_out)

    def adjust(self, refusal: Refusal) -> bool:
        """Change the request as the refusal asks. Returns False if it asks for nothing new."""
        sent = self.body()
        text = self.model.provider.redactor.text(refusal.message)[:MAX_READ_LENGTH]
        reason = text[:MAX_REASON_LENGTH]
        if names := _tools_pointed_at(f"{refusal.param} {text}", sent):
            self._refused_tools |= dict.fromkeys(names, reason)
            return True
        for quirk, match in _stated_quirks(text):
            is_about_another = quirk in DEFAULT_OPTIONS and not refusal.names(quirk)
            if is_about_another or self.body(quirk) == sent:
                continue
            if _holds_for_all(quirk, match, sent):
                self._learned[quirk] = match[0]
            else:
                self._refused_now[quirk] = reason
            return True
        for option in DEFAULT_OPTIONS:
            if option in sent and refusal.names(option):
                self._refused_now[option] = reason
                return True
        return False

    def accept(self) -> None:
        """Keep the changes for later requests, now that the provider has accepted them."""
        self.model.rejected.update(self._learned)
        self.model.learned.update(self._learned)
        self.model.refused_now.update(self._refused_now)
        self.model.refused_tools.update(self._refused_tools)


def _tools_pointed_at(text: str, sent: JsonObject) -> list[str]:
    names = [tool["function"]["name"] for tool in sent.get("tools", [])]
    for pattern in vendors.TOOL_PLACES:
        if places := re.findall(pattern, text):
            return [names[int(place)] for place in places if int(place) < len(names)]
    return [name for name in re.findall(vendors.TOOL_NAME, text, re.IGNORECASE) if name in names]


def _stated_quirks(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    for name, quirk in vendors.QUIRKS.items():
        for wording in quirk.wordings:
            if match := re.search(wording, text, re.IGNORECASE):
                yield name, match


def _holds_for_all(quirk: str, match: re.Match[str], sent: JsonObject) -> bool:
    """Whether the words are about the model, and not about what one user has sent."""
    if quirk in DEFAULT_OPTIONS:
        if sent[quirk] != DEFAULT_OPTIONS[quirk]:
            return False
        before = _SENTENCE_END.split(match.string[: match.start()])[-1]
        after = _SENTENCE_END.split(match.string[match.end() :])[0]
        if re.search(vendors.CONDITION, f"{before} {after}", re.IGNORECASE):
            return False
    as_in_json = to_text(match[0])[1:-1]
    return as_in_json.lower() not in to_text(sent).lower()
