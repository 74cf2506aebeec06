"""The templates that a new policy can start from. Each is a short form that fills the long one."""

import json
import re
from collections import defaultdict
from typing import Any, ClassVar

from django import forms
from django.http import QueryDict

from portal.policies.forms import approver_choices
from registry.directory.live import live
from registry.directory.published import PublishedBundle
from registry.forms.fields import ListField
from registry.lib.jsontext import JsonObject
from registry.masking.mask import DETECTOR_NAMES
from registry.models import Policy, Team
from registry.protocol import as_object

_ANY = ""
# These cannot follow a dot.
_CEL_KEYWORDS = ("in", "true", "false", "null")


class Starter(forms.Form):
    title: ClassVar[str]

    def __init__(self, data: QueryDict | None, team: Team | None) -> None:
        """On a team's page, `team` limits the bundles to its own."""
        super().__init__(data, prefix="start", label_suffix="")
        directory = live.refresh()
        self.bundles = {
            name: bundle
            for name, bundle in sorted(directory.bundles.items())
            if team is None or bundle.team_id == team.pk
        }
        choices = {
            "bundle": [(name, name) for name in self.bundles],
            "team": sorted((each.name, each.name) for each in directory.teams.values()),
            "approvers": approver_choices(team),
        }
        fields: Any = self.fields
        for name in choices.keys() & fields.keys():
            fields[name].choices = (
                choices[name] if fields[name].required else [(_ANY, "Any"), *choices[name]]
            )

    def policy_values(self) -> JsonObject:
        """The initial values of the policy's form."""
        chosen = self.cleaned_data
        words = [chosen.get("team"), chosen.get("bundle")]
        values = self.own_values()
        name = "-".join(word for word in (*words, values["name"]) if word)
        lists = {f"{kind}s": [chosen[kind]] for kind in ("bundle", "team") if chosen.get(kind)}
        return values | lists | {"name": name[:64]}

    def own_values(self) -> JsonObject:
        raise NotImplementedError


class KeepToFolder(Starter):
    title = "Keep to a folder"

    bundle = forms.ChoiceField()
    folder = forms.RegexField(
        r"\A/",
        max_length=300,
        error_messages={"invalid": "This must be an absolute path, such as /srv/reports."},
    )
    team = forms.ChoiceField(label="Callers' team", required=False)
    names = ListField(
        label="Arguments with paths",
        initial="path, paths, source, destination",
        help_text="The arguments that must be inside the folder. A tool that has none of them is "
        "refused, and so is any tool that the bundle gets later.",
    )

    def clean(self) -> None:
        if self.errors:
            return
        bundle = self.bundles[self.cleaned_data["bundle"]]
        self._tools = _tools_by_path_arguments(bundle, self.cleaned_data["names"])
        if not self._tools:
            self.add_error("names", f"No tool of {bundle.id} has one of these arguments.")

    def own_values(self) -> JsonObject:
        folder = self.cleaned_data["folder"]
        # By tool, since a path that a tool does not take must not vouch for the ones that it does.
        allowed = [
            " && ".join(
                [
                    f"tool.name in {_literal(tools)}",
                    *(_is_under(*each, folder) for each in arguments),
                ]
            )
            for arguments, tools in self._tools.items()
        ]
        when = "!(" + "\n  || ".join(allowed) + ")"
        return {
            "name": "folder",
            "action": "deny",
            "when": when,
            "message": f"Only paths in {folder} may be used.",
        }


class ReadOnlyForTeam(Starter):
    title = "Read-only for a team"

    team = forms.ChoiceField(label="Callers' team")
    bundle = forms.ChoiceField(required=False)

    def own_values(self) -> JsonObject:
        message = f"The team {self.cleaned_data['team']} may use only read-only tools here."
        return {"name": "read-only", "action": "deny", "when": "!tool.readOnly", "message": message}


class ApproveDestructive(Starter):
    title = "Approve destructive calls"

    bundle = forms.ChoiceField(required=False)
    approvers = forms.ChoiceField(label="Who approves")

    def own_values(self) -> JsonObject:
        approvers = self.cleaned_data["approvers"]
        return {
            "name": "approve-destructive",
            "action": "approve",
            "when": "tool.destructive",
            "approvers": approvers,
        }


class DailyQuota(Starter):
    title = "A daily quota"

    bundle = forms.ChoiceField(required=False)
    calls = forms.IntegerField(label="Calls a day", min_value=1, initial=1000)
    by = forms.ChoiceField(label="For", choices=Policy.CountedBy.choices)

    def own_values(self) -> JsonObject:
        chosen = self.cleaned_data
        return {
            "name": "daily-quota",
            "action": "limit",
            "calls": chosen["calls"],
            "per": "day",
            "by": chosen["by"],
        }


class MaskPersonalData(Starter):
    title = "Mask personal data"

    bundle = forms.ChoiceField(required=False)

    def own_values(self) -> JsonObject:
        return {"name": "personal-data", "action": "mask", "detect": list(DETECTOR_NAMES)}


STARTERS: dict[str, type[Starter]] = {
    "folder": KeepToFolder,
    "read-only": ReadOnlyForTeam,
    "approve": ApproveDestructive,
    "quota": DailyQuota,
    "mask": MaskPersonalData,
}


def starters_context(query: QueryDict, team: Team | None) -> dict[str, Any]:
    """The context of starters.html."""
    titles = {key: starter.title for key, starter in STARTERS.items()}
    return {"starters": titles, "starter": _chosen_starter(query, team)}


def _chosen_starter(query: QueryDict, team: Team | None) -> Starter | None:
    starter = STARTERS.get(query.get("template", ""))
    return starter(query if "fill" in query else None, team) if starter else None


def initial_values(query: QueryDict, team: Team | None) -> JsonObject:
    starter = _chosen_starter(query, team)
    return starter.policy_values() if starter and starter.is_valid() else {}


def _tools_by_path_arguments(
    bundle: PublishedBundle, names: list[str]
) -> dict[tuple[tuple[str, bool], ...], list[str]]:
    """Group the tools by which of these arguments they have, and whether each is a list."""
    groups = defaultdict(list)
    for tool in bundle.tools:
        schemas = as_object(tool.definition["inputSchema"].get("properties"))
        listed = [name for name in dict.fromkeys(names) if name in schemas]
        if listed:
            arguments = tuple(
                (name, as_object(schemas[name]).get("type") == "array") for name in listed
            )
            groups[arguments].append(tool.name)
    return groups


def _is_under(argument: str, is_list: bool, folder: str) -> str:
    is_word = re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", argument) and argument not in _CEL_KEYWORDS
    value = f"args.{argument}" if is_word else f"args[{_literal(argument)}]"
    if is_list:
        return f"{value}.all(each, isUnder(each, {_literal(folder)}))"
    return f"isUnder({value}, {_literal(folder)})"


def _literal(value: object) -> str:
    """JSON's strings, and its lists of them, are CEL's too."""
    return json.dumps(value, ensure_ascii=False)
