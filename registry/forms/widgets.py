"""The base of the widgets that show one field as several controls."""

from typing import Any

from django import forms


class ControlGroup(forms.Widget):
    """Its controls have names of their own, so the field's name is not among the posted ones."""

    def value_omitted_from_data(self, data: Any, files: Any, name: str) -> bool:
        # Otherwise Django would keep the stored value of a field that has a default.
        return False

    def id_for_label(self, id_: str) -> str:
        # No single control belongs to the field's label.
        return ""
