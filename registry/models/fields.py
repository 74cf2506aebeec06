"""Columns of text that hold JSON, secrets, or both."""

import json
from typing import Any

from django.db import models

from registry.lib import jsontext
from registry.secrets import encryption


class CodedField(models.Field[Any, Any]):
    """A text column, whose value is encoded when it is written and decoded when it is read."""

    def encode(self, value: Any) -> str:
        raise NotImplementedError

    def decode(self, stored: str) -> Any:
        raise NotImplementedError

    def get_internal_type(self) -> str:
        return "TextField"

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else self.encode(value)

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> Any:
        return None if value is None else self.decode(value)

    def value_to_string(self, obj: models.Model) -> str:
        """Give dumpdata what the column holds, so that secrets stay encrypted."""
        return self.encode(self.value_from_object(obj))

    def to_python(self, value: Any) -> Any:
        return self.decode(value) if isinstance(value, str) else value


class JsonTextField(CodedField):
    """JSON in a text column. It is not jsonb, which reorders keys and rejects \\u0000."""

    def encode(self, value: Any) -> str:
        return jsontext.to_text(value)

    def decode(self, stored: str) -> Any:
        return json.loads(stored)


class EncryptedJsonField(CodedField):
    def encode(self, value: Any) -> str:
        return encryption.encrypt(jsontext.to_text(value))

    def decode(self, stored: str) -> Any:
        return json.loads(encryption.decrypt(stored))


class EncryptedTextField(CodedField):
    def encode(self, value: Any) -> str:
        return encryption.encrypt(value)

    def decode(self, stored: str) -> Any:
        return encryption.decrypt(stored)

    def to_python(self, value: Any) -> Any:
        is_from_dump = isinstance(value, str) and value.startswith(encryption.PREFIX)
        return self.decode(value) if is_from_dump else value
