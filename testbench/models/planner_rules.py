"""The rules by which the Playground's rule-based planner picks a tool and its arguments."""

import regex
from django.core.exceptions import ValidationError
from django.db import models

from registry.models.fields import JsonTextField
from testbench.playground.agent.planner import Rule


class PlannerRule(models.Model):
    name = models.CharField(max_length=100, unique=True)
    keywords = JsonTextField(default=list)
    tool = models.CharField(
        max_length=300, help_text="The tool's name on its server, or the name that agents see."
    )
    arguments = JsonTextField(default=list, blank=True)
    order = models.IntegerField(
        default=0,
        help_text="If two rules for the same tool apply, the one with the lower number is used.",
    )
    enabled = models.BooleanField(default=True)

    class Meta:
        ordering = ["order", "pk"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        for name, pattern, value in self.arguments:
            try:
                regex.compile(pattern)
            except (regex.error, RecursionError) as error:
                raise ValidationError({"arguments": f"The pattern of {name}: {error}."}) from None
            if not name or not (pattern or value):
                raise ValidationError(
                    {"arguments": "A row needs a name, and a pattern or a value."}
                )

    @property
    def rule(self) -> Rule:
        return Rule(self.name, self.keywords, self.tool, self.arguments)
