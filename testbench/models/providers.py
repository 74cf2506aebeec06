"""The Playground's providers, and the chat models that each of them offers."""

from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models

from registry.models.fields import EncryptedTextField, JsonTextField
from registry.models.validation import Faults, header_value_fault, raise_faults, url_fault
from registry.secrets.masks import Origins, SecretsMixin, SecretUrl, SecretValue
from testbench.playground.agent.specs import ModelSpec, ProviderSpec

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

    @property
    def spec(self) -> ModelSpec:
        return ModelSpec(
            provider=self.provider.spec,
            name=self.name,
            input_price=self.input_price,
            output_price=self.output_price,
            rejected=set(self.rejected_options),
        )

    def remember_rejections(self, spec: ModelSpec) -> None:
        if spec.rejected != set(self.rejected_options):
            ChatModel.objects.filter(pk=self.pk).update(rejected_options=sorted(spec.rejected))
