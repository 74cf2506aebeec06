"""The base of the API's serializers. They check JSON types, and the models check the rest."""

import copy
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, ClassVar

from rest_framework import serializers

from registry.lib.jsontext import JsonObject

_JSON_TYPES: list[tuple[Any, tuple[type, ...], str]] = [
    (serializers.BooleanField, (bool,), "true or false"),
    (serializers.IntegerField, (int,), "a whole number"),
    (serializers.FloatField, (int, float), "a number"),
    (serializers.CharField | serializers.ChoiceField, (str,), "a string"),
    (serializers.ListField, (list,), "a list"),
    (serializers.DictField, (dict,), "an object"),
]


class Text(serializers.CharField):
    """Optional text. Null and "" both mean none, and none reads as null."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(required=False, allow_null=True, allow_blank=True, **kwargs)

    def to_representation(self, value: str) -> Any:
        return value or None


class Choice(serializers.ChoiceField):
    def __init__(self, choices: list[Any], **options: Any) -> None:
        message = f'"{{input}}" is not supported. Use one of: {", ".join(choices)}.'
        super().__init__(
            choices, required=False, error_messages={"invalid_choice": message}, **options
        )


class SecretFilesField(serializers.ListField):
    def __init__(self) -> None:
        super().__init__(
            child=serializers.CharField(),
            source="secret_paths",
            read_only=True,
            help_text="The files that its secrets name by ${file:PATH}.",
        )


class ManagedByField(Text):
    def __init__(self) -> None:
        help_text = "The file from which it was last applied."
        super().__init__(source="managed_by", read_only=True, help_text=help_text)


class StrictSerializer(serializers.Serializer[Any]):
    """A misspelt member or a value of the wrong type is an error, never a silent default."""

    def run_validation(self, data: Any = serializers.empty) -> Any:
        if not isinstance(data, Mapping):
            raise serializers.ValidationError({"body": "A JSON object is expected."})
        errors: JsonObject = {}
        well_typed = {}
        for name, value in data.items():
            if fault := self._fault(name, value):
                errors[name] = fault
            else:
                well_typed[name] = value
        try:
            validated = super().run_validation(well_typed)
        except serializers.ValidationError as error:
            errors = serializers.as_serializer_error(error) | errors
        if errors:
            raise serializers.ValidationError(errors)
        return validated

    def _fault(self, name: str, value: Any) -> str | None:
        if name not in self.fields:
            similar = get_close_matches(name, list(self.fields), n=1)
            suggestion = f" Did you mean {similar[0]}?" if similar else ""
            return f"There is no such field.{suggestion}"
        field = self.fields[name]
        if field.read_only or value is None:
            return None
        for field_class, types, expected in _JSON_TYPES:
            if isinstance(field, field_class) and type(value) not in types:
                return f"This must be {expected}."
        return None


class RowSerializer(StrictSerializer):
    """Writes a row with masked secrets, so that the model's clean() decides which are kept."""

    model: ClassVar[Any]
    # PUT resets the fields that it leaves out, except these.
    kept_on_put: ClassVar[tuple[str, ...]] = ()
    # An applied file resets them too, except these and the secrets.
    kept_on_apply: ClassVar[tuple[str, ...]] = ()

    def to_representation(self, instance: Any) -> JsonObject:
        masked = copy.copy(instance)
        masked.mask_secrets()
        return super().to_representation(masked)

    def create(self, validated_data: JsonObject) -> Any:
        return self.update(self.model(), validated_data)

    def update(self, instance: Any, validated_data: JsonObject) -> Any:
        self.edit(instance, validated_data)
        instance.save()
        return instance

    def edit(self, instance: Any, validated_data: JsonObject) -> None:
        """Change and validate the row, without saving it."""
        instance.mask_secrets()
        for column in self.model._meta.fields:
            name = column.name
            if name not in validated_data:
                if self._is_reset_if_left_out(name):
                    setattr(instance, name, column.get_default())
            elif validated_data[name] is None and not column.null:
                setattr(instance, name, column.get_default())
            else:
                self.assign(instance, name, validated_data[name])
        self.complete(instance, validated_data)
        if request := self.context.get("request"):
            instance.may_name_files = request.auth.is_admin
        instance.full_clean()

    def assign(self, instance: Any, name: str, value: Any) -> None:
        setattr(instance, name, value)

    def complete(self, instance: Any, validated_data: JsonObject) -> None:
        """Fill in what follows from the rest."""

    def _is_reset_if_left_out(self, name: str) -> bool:
        field = next((each for each in self.fields.values() if each.source == name), None)
        if self.partial or field is None or field.read_only:
            return False
        if self.context.get("is_applied"):
            return not (field.write_only or name in self.kept_on_apply)
        return name not in self.kept_on_put


class ProblemSerializer(serializers.Serializer[Any]):
    """An RFC 9457 problem document."""

    type = serializers.CharField()
    title = serializers.CharField()
    status = serializers.IntegerField()
    detail = serializers.CharField()

    def get_fields(self) -> dict[str, Any]:
        # "errors" is also the name of a property of every serializer.
        by_field = serializers.ListField(child=serializers.CharField())
        return super().get_fields() | {
            "errors": serializers.DictField(child=by_field, required=False)
        }
