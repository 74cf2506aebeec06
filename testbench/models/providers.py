"""The Playground's providers, and the chat models that each of them offers."""

from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models, transaction

from registry.models import PortalState
from registry.models.fields import EncryptedTextField, JsonTextField
from registry.models.validation import Faults, header_value_fault, raise_faults, url_fault
from registry.secrets.masks import Origins, SecretsMixin, SecretUrl, SecretValue
from testbench.playground.agent.specs import DEFAULT_OPTIONS, ModelSpec, ProviderSpec

PRESET_URLS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "ollama": "http://localhost:11434/v1",
    "vllm": "http://localhost:8000/v1",
}


class Provider(SecretsMixin):
    class Preset(models.TextChoices):
        OTHER = "other", "Any OpenAI-compatible endpoint"
        OPENAI = "openai", "OpenAI"
        ANTHROPIC = "anthropic", "Anthropic"
        GEMINI = "gemini", "Gemini"
        OLLAMA = "ollama", "Ollama"
        VLLM = "vllm", "vLLM"

    name = models.CharField(
        max_length=64,
        unique=True,
        validators=[RegexValidator("/", "A name cannot contain /.", inverse_match=True)],
    )
    # Conversations and programs name a model as PROVIDER/NAME, and must outlast a renaming.
    former_names = JsonTextField(default=list, blank=True, editable=False)
    preset = models.CharField(max_length=20, choices=Preset, default=Preset.OTHER)
    url = EncryptedTextField("URL", blank=True, default="")
    api_key = EncryptedTextField("API key", blank=True, default="")
    timeout_seconds = models.FloatField(
        "time-out (seconds)",
        default=120,
        validators=[MinValueValidator(0.1), MaxValueValidator(600)],
        help_text="The longest that it may stay silent.",
    )

    secret_fields = (
        SecretUrl("url"),
        SecretValue(
            "api_key",
            sent_to=[Origins("url")],
            if_moved="Type the key again, or clear it: the URL has a new origin.",
            if_missing=None,
        ),
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        stored_name = Provider.objects.filter(pk=self.pk).values_list("name", flat=True).first()
        if stored_name and stored_name != self.name:
            self.former_names = sorted({*self.former_names, stored_name} - {self.name})
        super().save(*args, **kwargs)

    def clean(self) -> None:
        stored = Provider.objects.filter(pk=self.pk).first() or Provider()
        # A URL that came from the old preset follows the new one.
        if self.preset != stored.preset and self.url == PRESET_URLS.get(stored.preset):
            self.url = ""
        self.url = self.url or PRESET_URLS.get(self.preset, "")
        raise_faults(self._faults(stored))

    @property
    def spec(self) -> ProviderSpec:
        return ProviderSpec(self.name, self.url, self.api_key, self.timeout_seconds)

    @property
    def edited_with_it(self) -> dict[str, Any]:
        """The models, which the admin's form would overwrite too."""
        return {"the list of models": [model.described for model in self.chat_models.all()]}

    def _faults(self, stored: "Provider") -> Faults:
        if fault := header_value_fault(self.api_key):
            yield "api_key", f"The key {fault}."
        if not self.url:
            yield "url", "Give a URL, or a preset."
        elif fault := url_fault(self.url):
            yield "url", fault
        else:
            yield from self.restore_secrets(stored)


def _price_field(label: str) -> "models.FloatField[float | None, float | None]":
    limits = [MinValueValidator(0), MaxValueValidator(10**9)]
    return models.FloatField(label, null=True, blank=True, validators=limits)


class ChatModel(models.Model):
    provider = models.ForeignKey(Provider, models.CASCADE, related_name="chat_models")
    name = models.CharField(max_length=200, help_text="As the provider calls it.")
    input_price = _price_field("$ per million tokens in")
    output_price = _price_field("$ per million tokens out")
    is_default = models.BooleanField(
        "default", default=False, help_text="For new conversations, and for the chat API."
    )
    rejected_options = JsonTextField(default=list, blank=True)

    class Meta:
        verbose_name = "model"
        ordering = ["provider__name", "name"]
        constraints = [
            models.UniqueConstraint(fields=["provider", "name"], name="one_model_of_a_name")
        ]

    def __str__(self) -> str:
        return f"{self.provider.name}/{self.name}"

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        """There is one default among all providers, so a new one takes the old one's place."""
        if self.is_default:
            PortalState.lock()
            ChatModel.objects.filter(is_default=True).exclude(pk=self.pk).update(is_default=False)
        super().save(*args, **kwargs)

    def clean(self) -> None:
        if unknown := [name for name in self.rejected_options if name not in DEFAULT_OPTIONS]:
            message = f"{unknown[0]} cannot be left out. These can: {', '.join(DEFAULT_OPTIONS)}."
            raise ValidationError({"rejected_options": message})

    @property
    def former_labels(self) -> tuple[str, ...]:
        return tuple(f"{name}/{self.name}" for name in self.provider.former_names)

    @property
    def described(self) -> str:
        """Its name, with all that is set for it."""
        details = ["default"] if self.is_default else []
        for price, direction in ((self.input_price, "in"), (self.output_price, "out")):
            if price is not None:
                details.append(f"${price} {direction}")
        details += [f"rejects {option}" for option in self.rejected_options]
        return f"{self.name} ({', '.join(details)})" if details else self.name

    @property
    def spec(self) -> ModelSpec:
        return ModelSpec(
            provider=self.provider.spec,
            name=self.name,
            input_price=self.input_price,
            output_price=self.output_price,
            rejected=set(self.rejected_options),
            former_labels=self.former_labels,
        )

    def remember_rejections(self, spec: ModelSpec) -> None:
        """Store only what the chat has found out, since an admin may have edited the rest."""
        found = spec.rejected - set(self.rejected_options)
        if not found:
            return
        self.rejected_options = sorted(spec.rejected)
        with transaction.atomic():
            row = ChatModel.objects.filter(pk=self.pk)
            for stored in row.select_for_update().order_by("pk"):
                row.update(rejected_options=sorted({*stored.rejected_options, *found}))
