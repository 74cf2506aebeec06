"""The Playground's conversations, their turns, and saved system prompts."""

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.utils import timezone

from registry.models.fields import EncryptedJsonField, JsonTextField
from testbench.models.ownership import TeamOwned, one_name_in_a_team
from testbench.playground.agent.turns import Controls, Turn


class SystemPrompt(TeamOwned):
    name = models.CharField(max_length=100)
    text = models.TextField()

    class Meta:
        ordering = ["name"]
        constraints = one_name_in_a_team("system prompt")

    def __str__(self) -> str:
        return self.name


class Conversation(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    title = models.CharField(max_length=80, blank=True)
    # The query that names its tab, route or server.
    place = JsonTextField(default=dict, blank=True)
    updated_at = models.DateTimeField(default=timezone.now)

    # The controls, as they were at the last turn. Several models answer side by side.
    model_names = JsonTextField(default=list, blank=True)
    system_prompt = models.ForeignKey(SystemPrompt, models.SET_NULL, null=True, blank=True)
    # "true" or "false" overrides the route's mode.
    meta = models.CharField(max_length=5, blank=True)
    calls_at_once = models.BooleanField(default=Controls.calls_at_once)
    temperature = models.FloatField(
        default=Controls.temperature, validators=[MinValueValidator(0), MaxValueValidator(2)]
    )
    context_length = models.PositiveIntegerField(
        default=Controls.context_length, validators=[MinValueValidator(1), MaxValueValidator(1000)]
    )
    switched_off = JsonTextField(default=list, blank=True)
    # Tools that need no approval any more, by their exposed names.
    allowed = JsonTextField(default=list, blank=True)

    class Meta:
        ordering = ["-updated_at"]

    def __str__(self) -> str:
        return self.title or "New conversation"

    @property
    def controls(self) -> Controls:
        system_prompt = self.system_prompt.text if self.system_prompt else ""
        return Controls(system_prompt, self.calls_at_once, self.temperature, self.context_length)

    def allows(self, tool_name: str) -> bool:
        """Ask the database, since the user may take an approval back while a turn runs."""
        stored = Conversation.objects.filter(pk=self.pk).values_list("allowed", flat=True).first()
        return tool_name in (stored or [])

    @transaction.atomic
    def set_allowed(self, tool_name: str, *, is_allowed: bool) -> None:
        row = Conversation.objects.filter(pk=self.pk)
        stored = row.select_for_update().values_list("allowed", flat=True).first() or []
        self.allowed = [name for name in stored if name != tool_name]
        if is_allowed:
            self.allowed.append(tool_name)
        row.update(allowed=self.allowed)


class StoredTurn(models.Model):
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="turns")
    # Encrypted rather than redacted, since the model must see the same words at the next turn.
    body = EncryptedJsonField()
    # The run that is writing it.
    run_id = models.UUIDField()

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"Turn {self.pk}"

    @property
    def turn(self) -> Turn:
        return Turn.from_stored(self.body)
