"""The Playground's providers, and the chat models that each of them offers."""

from typing import Any

from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models, transaction

from registry.events.audit_trail import Author
from registry.lib.jsontext import storable, to_text
from registry.models import PortalState
from registry.models.fields import EncryptedTextField, JsonTextField
from registry.models.file_managed import FileManaged
from registry.models.secret_files import FileSecretsMixin
from registry.models.validation import Faults, header_value_fault, raise_faults, url_fault
from registry.secrets.folders import UnusableSecretFile
from registry.secrets.masks import Origins, SecretUrl, SecretValue
from testbench.playground.agent import vendors
from testbench.playground.agent.request_bodies import options_fault
from testbench.playground.agent.specs import ModelSpec, ProviderSpec
from testbench.playground.agent.vendors import QUIRKS, VENDORS


def preset_choices() -> list[tuple[str, str]]:
    """A function, so that a new vendor needs no migration."""
    return [(name, vendor.label) for name, vendor in VENDORS.items()]


class Provider(FileSecretsMixin, FileManaged):
    name = models.CharField(
        max_length=64,
        unique=True,
        validators=[RegexValidator("/", "A name cannot contain /.", inverse_match=True)],
    )
    # Conversations and programs name a model as PROVIDER/NAME, and must outlast a renaming.
    former_names = JsonTextField(default=list, blank=True, editable=False)
    preset = models.CharField(max_length=20, choices=preset_choices, default=vendors.OTHER)
    url = EncryptedTextField("URL", blank=True, default="")
    api_key = EncryptedTextField("API key", blank=True, default="")
    timeout_seconds = models.FloatField(
        "time-out (seconds)",
        default=120,
        validators=[MinValueValidator(0.1), MaxValueValidator(600)],
        help_text="A request fails if the provider sends nothing for this long.",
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
        if self.preset != stored.preset and self.url == stored.vendor.url:
            self.url = ""
        self.url = self.url or self.vendor.url
        raise_faults(self.take_file_references(stored))
        raise_faults(self._faults(stored))

    @property
    def vendor(self) -> vendors.Vendor:
        return VENDORS.get(self.preset, VENDORS[vendors.OTHER])

    @property
    def offered(self) -> list["ChatModel"]:
        return list(self.chat_models.all()) if self.pk else []

    @property
    def spec(self) -> ProviderSpec:
        try:
            row = self.with_file_texts()
        except UnusableSecretFile as failure:
            return ProviderSpec(self.name, "", vendor=self.vendor, fault=str(failure))
        return ProviderSpec(self.name, row.url, row.api_key, self.timeout_seconds, self.vendor)

    @property
    def summary(self) -> str:
        """For the audit trail: the models whose requests are not the usual ones."""
        return " ".join(
            f"{model.described}."
            for model in ChatModel.objects.filter(provider=self)
            if model.request_options or model.rejected_options
        )

    @property
    def edited_with_it(self) -> dict[str, Any]:
        """The models, which the admin's form would overwrite too."""
        return {"the list of models": [model.described for model in self.chat_models.all()]}

    def _faults(self, stored: "Provider") -> Faults:
        if fault := header_value_fault(self.api_key):
            yield "api_key", f"The key {fault}."
        if not self.url:
            yield "url", "Give a URL, or a preset that has one."
        elif fault := url_fault(self.url):
            yield "url", fault
        else:
            yield from self.restore_secrets(stored)


def _price_field(label: str) -> "models.FloatField[float | None, float | None]":
    limits = [MinValueValidator(0), MaxValueValidator(10**9)]
    return models.FloatField(label, null=True, blank=True, validators=limits)


class ChatModel(models.Model):
    provider = models.ForeignKey(Provider, models.CASCADE, related_name="chat_models")
    name = models.CharField(max_length=200, help_text="The model's name in the provider's API.")
    input_price = _price_field("$ per million tokens in")
    output_price = _price_field("$ per million tokens out")
    is_default = models.BooleanField(
        "default",
        default=False,
        help_text="Use this model for new conversations, and wherever no model is named.",
    )
    request_options = JsonTextField(default=dict, blank=True)
    # The names of its quirks.
    rejected_options = JsonTextField(default=list, blank=True)
    # For each quirk that was learned rather than set by an admin, the provider's words about it.
    lessons = JsonTextField(default=dict, blank=True, editable=False)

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
        self.lessons = {
            quirk: words for quirk, words in self.lessons.items() if quirk in self.rejected_options
        }
        if self.is_default:
            PortalState.lock()
            ChatModel.objects.filter(is_default=True).exclude(pk=self.pk).update(is_default=False)
        super().save(*args, **kwargs)

    def clean(self) -> None:
        raise_faults(self._faults())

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
        details += [f"{name}={to_text(value)}" for name, value in self.request_options.items()]
        details += [f"rejects {quirk}" for quirk in self.rejected_options]
        return f"{self.name} ({', '.join(details)})" if details else self.name

    @property
    def spec(self) -> ModelSpec:
        return ModelSpec(
            provider=self.provider.spec,
            name=self.name,
            input_price=self.input_price,
            output_price=self.output_price,
            options=self.request_options,
            rejected=set(self.rejected_options),
            former_labels=self.former_labels,
        )

    def remember_rejections(self, spec: ModelSpec) -> None:
        """Store only what the chat has found out, since an admin may have edited the rest."""
        found = {
            quirk: words
            for quirk, words in dict(spec.learned).items()
            if quirk not in self.rejected_options
        }
        if not found:
            return
        self.rejected_options = [*self.rejected_options, *found]
        with transaction.atomic():
            row = ChatModel.objects.filter(pk=self.pk)
            stored = row.select_for_update().order_by("pk").first()
            if stored and stored._request_settings() == self._request_settings():
                stored._learn(found)

    def forget_lessons(self) -> bool:
        """Drop the learned quirks, and keep an admin's. Returns whether there were any."""
        if not self.lessons:
            return False
        self.rejected_options = [name for name in self.rejected_options if name not in self.lessons]
        self.save(update_fields=["rejected_options", "lessons"])
        return True

    def _request_settings(self) -> tuple[object, ...]:
        """A lesson holds only while these stay the same."""
        return self.provider.url, self.name, self.request_options

    def _learn(self, found: dict[str, str]) -> None:
        for quirk, words in found.items():
            if quirk in self.rejected_options:
                continue
            self.rejected_options.append(quirk)
            self.lessons[quirk] = storable(words)
            row = ChatModel.objects.filter(pk=self.pk)
            row.update(rejected_options=self.rejected_options, lessons=self.lessons)
            lesson = f"Learned that {self.name} rejects {QUIRKS[quirk].label},"
            Author(f"from the words “{self.lessons[quirk]}”").changed(self.provider, lesson)

    def _faults(self) -> Faults:
        if fault := options_fault(self.request_options):
            yield "request_options", fault
        if unknown := [name for name in self.rejected_options if name not in QUIRKS]:
            yield "rejected_options", f"{unknown[0]} cannot be left out. Use: {', '.join(QUIRKS)}."
        elif {vendors.MISSING_REASONING, vendors.RETURNED_REASONING} <= {*self.rejected_options}:
            yield (
                "rejected_options",
                "A model cannot both require and reject its earlier reasoning. Choose one.",
            )
