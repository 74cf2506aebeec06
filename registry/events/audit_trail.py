"""Changes made outside the admin, written to the admin's history and to the audit trail."""

from django.contrib.admin.models import ADDITION, CHANGE, DELETION, LogEntry
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.db.models import Model

from registry.models.audit import AuditEvent, Topic

# An entry needs a user. This one cannot sign in, and no form accepts its name.
SYSTEM_USERNAME = "(API)"


class Author:
    def __init__(self, means: str, user: User | None = None, name: str = "the portal") -> None:
        """`means` completes "Added …", such as "through the API with the key 'ci'"."""
        self._means = means
        self._user = user
        self._name = name

    def added(self, row: Model) -> None:
        self._log(row, ADDITION, "Added")

    def changed(self, row: Model, what: str, topic: Topic | None = None) -> None:
        self._log(row, CHANGE, what, topic)

    def reviewed(self, row: Model, what: str) -> None:
        self._log(row, CHANGE, what, Topic.REVIEW)

    def deleted(self, row: Model) -> None:
        self._log(row, DELETION, "Deleted")

    def _log(self, row: Model, flag: int, what: str, topic: Topic | None = None) -> None:
        user = self._user or _system_user()
        actor = self._user.username if self._user else self._name
        AuditEvent.objects.note_change(actor, row, f"{what} {self._means}.", topic)
        LogEntry.objects.log_actions(user.pk, [row], flag, f"{what} {self._means}.")


def _system_user() -> User:
    defaults = {"is_active": False, "password": make_password(None)}
    return User.objects.get_or_create(username=SYSTEM_USERNAME, defaults=defaults)[0]
