"""The Test Bench's environments, which give {{variables}} their values."""

import re
from collections.abc import Iterator

from django.core.exceptions import ValidationError
from django.db import models

from registry.lib.addresses import MASK
from registry.lib.jsontext import storable
from registry.lib.references import NAME
from registry.models.fields import EncryptedJsonField, JsonTextField
from registry.secrets.masks import SecretMapping, SecretsMixin
from registry.secrets.redaction import MIN_SECRET_LENGTH_IN_RECORDS
from testbench.models.ownership import TeamOwned, one_name_in_a_team
from testbench.variables import Variables


class Environment(TeamOwned, SecretsMixin):
    """Named values for {{variables}}."""

    name = models.CharField(max_length=100)
    plain = JsonTextField(default=dict, blank=True)
    secret = EncryptedJsonField(default=dict, blank=True)

    # A variable goes wherever it is used. A mask that stays is reported with the other faults.
    secret_fields = (SecretMapping("secret", sent_to=[], if_missing=None),)

    class Meta:
        ordering = ["name"]
        constraints = one_name_in_a_team("environment")

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        self.restore_secrets(Environment.objects.filter(pk=self.pk).first())
        if faults := list(self._faults()):
            raise ValidationError(faults)

    @property
    def variables(self) -> Variables:
        return Variables(self.plain, self.secret, f"in the environment {self.name!r}", self.pk)

    def _faults(self) -> Iterator[str]:
        for name, value in (self.plain | self.secret).items():
            if not re.fullmatch(NAME, name):
                yield (
                    f"{storable(name)!r} is not a variable name. Start with a letter or _, and "
                    "then use letters, digits, underscores, dots and hyphens."
                )
            elif value == MASK:
                yield f"{name}: type its value. A stored secret cannot be shown or renamed."
            elif name in self.secret and len(value) < MIN_SECRET_LENGTH_IN_RECORDS:
                yield (
                    f"{name}: a secret needs {MIN_SECRET_LENGTH_IN_RECORDS} characters or more, "
                    "or it could not be kept out of logs."
                )
