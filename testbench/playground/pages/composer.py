"""Reading what the Playground's composer sends: a message, its insertions, and the controls."""

from django.core.exceptions import ValidationError

from registry.lib import jsontext
from registry.lib.jsontext import storable
from registry.lib.newlines import with_unix_newlines
from registry.protocol import is_list_of_strings
from testbench.models import Conversation, SystemPrompt
from testbench.pages.inputs import number_or_zero
from testbench.pages.modes import MODES
from testbench.pages.visits import Visit
from testbench.playground.agent.turns import Insertion
from testbench.refusals import Refused

MAX_COMPARED_MODELS = 4


def posted_message(visit: Visit) -> tuple[str, list[Insertion]]:
    text = with_unix_newlines(visit.form.get("message", "")).strip()
    rows = zip(
        visit.form.getlist("inserted-kind"),
        visit.form.getlist("inserted-title"),
        visit.form.getlist("inserted-text"),
        strict=False,
    )
    insertions = [Insertion(*row) for row in rows]
    if not (text or insertions):
        raise Refused("Type a message.")
    return text, insertions


def apply_controls(visit: Visit, conversation: Conversation) -> None:
    """Copy the controls below the message into the conversation, and validate them."""
    form = visit.form
    conversation.model_names = list(dict.fromkeys(form.getlist("model") + form.getlist("compare")))
    if not 1 <= len(conversation.model_names) <= MAX_COMPARED_MODELS:
        raise Refused(f"Choose 1 to {MAX_COMPARED_MODELS} models.")
    conversation.system_prompt = _chosen_system_prompt(visit)
    mode = form.get("meta", "")
    conversation.meta = mode if mode in MODES else ""
    conversation.calls_at_once = "at_once" in form
    conversation.temperature = form.get("temperature", conversation.temperature)
    conversation.context_length = form.get("length", conversation.context_length)
    if "off" in form:
        conversation.switched_off = _switched_off(visit)
    if conversation.place != visit.server_query:
        conversation.place = visit.server_query
        # On another server, an allowed name may be another tool's.
        conversation.allowed = []
    try:
        conversation.full_clean()
    except ValidationError as error:
        sentences = [f"{field}: {messages[0]}" for field, messages in error.message_dict.items()]
        raise Refused(" ".join(sentences).replace("_", " ")) from None


def _chosen_system_prompt(visit: Visit) -> SystemPrompt | None:
    if not visit.form.get("system"):
        return None
    prompts = visit.team_rows(SystemPrompt).filter(pk=number_or_zero(visit.form.get("system")))
    prompt: SystemPrompt | None = prompts.first()
    if prompt is None:
        raise Refused("That system prompt is no longer in your library. Choose another, or none.")
    return prompt


def _switched_off(visit: Visit) -> list[str]:
    """Read the JSON list of names. A tool that is missing now stays off, in case it comes back."""
    try:
        posted = jsontext.parse(str(visit.form["off"]))
    except jsontext.InvalidJson:
        posted = None
    if not is_list_of_strings(posted):
        raise Refused("The tools' switches could not be read. Set them again.")
    names = set(posted)
    # A page shows a name without the characters that UTF-8 cannot encode.
    exact = {name for name in visit.require_catalog().tools.exposed if storable(name) in names}
    return sorted(names | exact)
