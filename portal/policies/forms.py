"""The form of a policy."""

from contextlib import suppress
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from registry.forms.fields import ListField, MaskingForm, Row, RowsField, url_field, wide_input
from registry.lib import jsontext
from registry.lib.newlines import with_unix_newlines
from registry.masking.mask import PLACES
from registry.models import Policy, Team
from registry.models.policy_rules import DEFAULTS, FIELDS_OF, TEAM_APPROVERS, globs_fault
from registry.policies.published import MATCH_LISTS

ACTION_FIELDS = [name for names in FIELDS_OF.values() for name in names]
SECTIONS = {
    "": ["name", "enabled", "mode", "team"],
    "Which calls": [*MATCH_LISTS, "when"],
    "What happens": ["action", *ACTION_FIELDS],
}
_ACTIONS = {
    "deny": "Deny: refuse the call",
    "approve": "Approve: ask a person",
    "limit": "Limit: set a quota",
    "mask": "Mask: replace personal data and secrets",
    "hide": "Hide: make the tool look missing",
    "pin": "Pin: fix some arguments",
    "hook": "Hook: ask a service",
}
_DETECTORS = {
    "email": "Email addresses",
    "phone": "Phone numbers",
    "card": "Card numbers",
    "iban": "IBANs",
    "ssn": "US social security numbers",
    "ip": "IP addresses",
    "secret": "Keys and passwords",
}


class ArgumentsField(RowsField):
    """A value is JSON if it reads as that, and else text."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(["Argument", "Value"], **kwargs)

    def to_cells(self, value: Any) -> Row:
        is_plain = (
            isinstance(value, str) and value.isprintable() and self.from_cells([value]) == value
        )
        return [value if is_plain else jsontext.to_text(value)]

    def from_cells(self, cells: Row) -> Any:
        with suppress(jsontext.InvalidJson):
            return jsontext.parse(cells[0])
        return cells[0].strip()


def _validate_globs(globs: list[str]) -> None:
    if fault := globs_fault(globs):
        raise ValidationError(fault)


def _globs_field(help_text: str, **options: Any) -> ListField:
    return ListField(required=False, help_text=help_text, validators=[_validate_globs], **options)


def _boxes(choices: dict[str, str], **options: Any) -> forms.MultipleChoiceField:
    widget = forms.CheckboxSelectMultiple({"class": "boxes"})
    return forms.MultipleChoiceField(choices=choices, required=False, widget=widget, **options)


def approver_choices(team: Team | None) -> list[tuple[str, str]]:
    """`team` is the one whose page it is. The admin offers every team."""
    names = [team.name] if team else Team.objects.values_list("name", flat=True)
    return [
        ("admins", "An admin"),
        ("caller", "The person behind the call"),
        *((TEAM_APPROVERS + name, f"A maintainer of {name}") for name in names),
    ]


class PolicyForm(MaskingForm):
    bundles = _globs_field(
        "Bundle IDs, one a line, in which * matches anything. A call must fit each of these lists "
        "that is not empty."
    )
    tools = _globs_field("The names that tools have at their server, without a bundle's prefix.")
    routes = _globs_field(
        "Route keys. A route fits calls at its URL, and also calls at any other URL whose caller "
        "has the tool through that route."
    )
    teams = _globs_field("Team names. A team fits the calls of its members and its keys.")
    callers = _globs_field(
        "User names, or the names of keys that belong to no user.", splits_at_commas=False
    )
    when = forms.CharField(
        label="Condition",
        required=False,
        widget=forms.Textarea({"rows": 3, "class": "wide mono", "spellcheck": "false"}),
        help_text="An expression in CEL, such as args.amount > 100. It can use args, tool, caller "
        "and now. The policy applies if it is true, or if it cannot be evaluated.",
    )
    action = forms.ChoiceField(
        choices=list(_ACTIONS.items()),
        initial="deny",
        widget=forms.Select({"data-fields-of-action": jsontext.to_text(FIELDS_OF)}),
    )
    arguments = ArgumentsField(help_text='A value is text, or JSON such as 5, true or "5".')
    message = forms.CharField(
        required=False,
        max_length=1000,
        widget=wide_input(),
        help_text="Tell the caller why, and what to do.",
    )
    url = url_field(
        "URL",
        "The service to ask. A saved URL is not shown again. To keep it, leave this as it is.",
    )
    approvers = forms.ChoiceField(required=False)
    detect = _boxes(_DETECTORS)
    patterns = ListField(
        required=False, splits_at_commas=False, help_text="Regular expressions, one a line."
    )
    members = ListField(
        required=False,
        splits_at_commas=False,
        help_text="Names of JSON members whose whole value is masked, one a line.",
    )
    places = _boxes(
        {place: place.capitalize() for place in PLACES},
        label="In",
        help_text="Call records and the log are always masked. To leave the calls themselves as "
        "they are, tick only Records.",
    )

    class Meta:
        model = Policy
        fields = [name for names in SECTIONS.values() for name in names if name not in MATCH_LISTS]
        help_texts = {
            "mode": "An observing policy only records what it would have done.",
            "expires_in_minutes": "How long the request can be approved and then used.",
            "team": "With a team, its maintainers edit the policy, which then applies only to that "
            "team's own bundles and routes.",
            "wait_seconds": "How long a call waits for the decision. After that the caller gets a "
            "link to the approval, and can repeat the call once it is approved.",
        }

    class Media:
        js = [forms.Script("portal/policies.js", defer=True)]
        css = {"all": ["portal/policies.css"]}

    def __init__(self, *args: Any, of_team: Team | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        policy = self.instance
        fields: Any = self.fields
        for name, value in (DEFAULTS | policy.match).items():
            if self.initial.get(name) in (None, "", []):
                self.initial[name] = value
        choices = dict(approver_choices(of_team))
        if policy.approvers:
            choices.setdefault(policy.approvers, policy.approvers)
        fields["approvers"].choices = list(choices.items())
        fields["name"].disabled = policy.pk is not None
        if of_team:
            del fields["team"]

    @property
    def sections(self) -> list[tuple[str, list[Any]]]:
        return [
            (title, [self[name] for name in names if name in self.fields])
            for title, names in SECTIONS.items()
        ]

    def clean(self) -> None:
        super().clean()
        values = self.cleaned_data
        self.instance.match = {name: values[name] for name in MATCH_LISTS if values.get(name)}
        if "when" in values:
            values["when"] = with_unix_newlines(values["when"])
        # The page hides the fields of the other actions, so what they hold cannot count.
        blank = Policy()
        for name in set(ACTION_FIELDS) - set(FIELDS_OF.get(values.get("action", ""), ())):
            self.errors.pop(name, None)
            values[name] = getattr(blank, name)
            setattr(self.instance, name, values[name])
