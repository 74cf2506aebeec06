"""The settings for how much an agent gets back, in the forms of a route and of the portal."""

from typing import Any

from django import forms


class ReplySettingsForm(forms.ModelForm[Any]):
    """If a post lacks one of `newer_fields`, as an older program's does, that field is kept."""

    newer_fields: tuple[str, ...] = ("search_detail", "max_result_characters")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in self.newer_fields:
            self.fields[name].disabled = self.is_bound and name not in self.data
        self.fields["max_result_characters"].widget.attrs["class"] = "vBigIntegerField"
