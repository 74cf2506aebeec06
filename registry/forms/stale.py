"""Refusing an edit of a row that has changed since its page was opened.

A form carries the row's *stamp*, which has a short digest of each field. So the refusal can say
which fields are newer, and what they hold now.
"""

import copy
from typing import Any

from django import forms
from django.db.models import Model
from django.utils.crypto import salted_hmac
from django.utils.text import Truncator, capfirst

from registry.lib.jsontext import storable
from registry.secrets.masks import SecretsMixin

# The name of the hidden field.
STAMP = "stamp"
DIGEST_CHARACTERS = 8
SHOWN_CHARACTERS = 200
# Two columns of Django's users that change without an edit in the user's form.
_UNEDITED = ("password", "last_login")


def stamp_of(row: Model) -> str:
    """Take this before the row's secrets are masked. A row that is not stored has no stamp."""
    return "-".join(map(_digest, _values(row).values())) if row.pk else ""


def refusal_if_stale(row: Model, stamp: str) -> str:
    """Say how the stored row differs from its stamp. Returns "" if it does not, or has none."""
    if not stamp or stamp == stamp_of(row):
        return ""
    masked = copy.copy(row)
    if isinstance(masked, SecretsMixin):
        masked.mask_secrets()
    shown = _values(masked)
    newer = [
        f"{capfirst(label)} is now {_quoted(shown[label])}."
        for (label, value), seen in zip(_values(row).items(), stamp.split("-"), strict=False)
        if _digest(value) != seen
    ]
    return " ".join(["Nothing was saved, since this has changed after you opened it.", *newer])


class RefusesStale(forms.ModelForm[Any]):
    """Refuses an edit of a changed row once. The template must include registry/stamp.html."""

    def __init__(self, data: Any = None, *args: Any, **kwargs: Any) -> None:
        row = kwargs.get("instance")
        self.stamp = stamp_of(row) if row else ""
        self._refusal = refusal_if_stale(row, data.get(STAMP, "")) if row and data else ""
        super().__init__(data, *args, **kwargs)

    def full_clean(self) -> None:
        super().full_clean()
        if self._refusal:
            self.add_error(None, f"{self._refusal} Save again to replace that with this form.")


class RestoresDeletedRows(forms.BaseInlineFormSet[Any, Any, Any]):
    """An inline's rows. Saving a stale form again brings back the rows deleted meanwhile."""

    def add_fields(self, form: Any, index: int | None) -> None:
        super().add_fields(form, index)
        if self.is_bound and form.instance.pk is None:
            # The ID of such a row would be an error that nobody can see.
            form.fields["id"] = forms.CharField(required=False, widget=forms.HiddenInput)

    def save_new_objects(self, commit: bool = True) -> list[Any]:
        added = super().save_new_objects(commit)
        for form in self.initial_forms:
            if form.instance.pk is None and form not in self.deleted_forms:
                added.append(self.save_new(form, commit))
        return added


def _values(row: Any) -> dict[str, Any]:
    """What people edit, by label. A model adds rows of other tables as `edited_with_it`."""
    left_out = (*_UNEDITED, *getattr(row, "state_fields", ()))
    values = {
        str(field.verbose_name): getattr(row, field.name)
        for field in row._meta.fields
        if field.editable and not field.primary_key and field.name not in left_out
    }
    for field in row._meta.many_to_many:
        values[str(field.verbose_name)] = sorted(map(str, getattr(row, field.name).all()))
    return values | getattr(row, "edited_with_it", {})


def _digest(value: Any) -> str:
    # Keyed, so that a secret cannot be guessed from its digest.
    text = storable(str(value))
    return salted_hmac(STAMP, text, algorithm="sha256").hexdigest()[:DIGEST_CHARACTERS]


def _quoted(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, dict):
        value = [f"{name}: {member}" for name, member in value.items()]
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    if value is None or value == "":
        return "empty"
    return f"“{Truncator(storable(str(value))).chars(SHOWN_CHARACTERS)}”"
