from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models

from registry.lib import addresses
from registry.models import bundle_rules
from registry.models.fields import EncryptedTextField, JsonTextField
from registry.secrets import masks
from testbench.playground.agent.specs import ModelSpec, ProviderSpec

PRESET_URLS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "ollama": "http://localhost:11434/v1",
    "vllm": "http://localhost:8000/v1",
}


class Provider(models.Model):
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

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        stored = Provider.objects.filter(pk=self.pk).first() or Provider()
        if self.preset != stored.preset and self.url == PRESET_URLS.get(stored.preset):
            self.url = ""
        self.url = self.url or PRESET_URLS.get(self.preset, "")
        if errors := bundle_rules.collect(self._faults(stored)):
            raise ValidationError(errors)

    def mask_secrets(self) -> None:
        self.url, self.api_key = addresses.masked(self.url), self.api_key and addresses.MASK

    @property
    def spec(self) -> ProviderSpec:
        return ProviderSpec(self.name, self.url, self.api_key, self.timeout_seconds)

    def _faults(self, stored: "Provider") -> bundle_rules.Faults:
        if fault := bundle_rules.header_value_fault(self.api_key):
            yield "api_key", f"The key {fault}."
        if fault := bundle_rules.url_fault(self.url) if self.url else "Give a URL, or a preset.":
            yield "url", fault
            return
        self.url, fault = masks.unmask_url(self.url, stored.url)
        if fault:
            yield "url", fault
        if self.api_key == addresses.MASK:
            self.api_key = stored.api_key
            if masks.origin_of(self.url) != masks.origin_of(stored.url):
                yield "api_key", "Type the key again, or clear it: the URL has a new origin."


def _price(label: str) -> "models.FloatField[float | None, float | None]":
    limits = [MinValueValidator(0), MaxValueValidator(10**9)]
    return models.FloatField(label, null=True, blank=True, validators=limits)


class ChatModel(models.Model):
    provider = models.ForeignKey(Provider, models.CASCADE, related_name="chat_models")
    name = models.CharField(max_length=200, help_text="As the provider calls it.")
    input_price = _price("$ per million tokens in")
    output_price = _price("$ per million tokens out")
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
        prices = self.input_price, self.output_price
        return ModelSpec(self.provider.spec, self.name, *prices, set(self.rejected_options))

    def remember_rejections(self, spec: ModelSpec) -> None:
        if spec.rejected != set(self.rejected_options):
            ChatModel.objects.filter(pk=self.pk).update(rejected_options=sorted(spec.rejected))
