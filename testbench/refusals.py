"""Errors that the user can put right. Their messages are written to be shown."""

# Shown in place of an error that the user cannot put right.
INTERNAL_ERROR_MESSAGE = "The portal hit an internal error. Its log has the details."


class Refused(Exception):
    """What the user asked for was not done, and the message says why."""

    # A page shows the message beside its form, as an ordinary response.
    status = 200


class Stale(Refused):
    """The row has changed since its form was opened. The form gets the row's present stamp."""

    def __init__(self, message: str, stamp: str) -> None:
        super().__init__(message)
        self.stamp = stamp


class Forbidden(Refused):
    """The user lacks a role or a right."""

    status = 403


class NotFound(Refused):
    """The object does not exist, or belongs to another team. The two must look the same."""

    status = 404
