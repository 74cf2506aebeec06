"""Finding the caller of a request that reached Django."""

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser, User
from django.http import HttpRequest

from registry.access.callers import Caller, presented_key
from registry.directory.live import live


def caller_of_user(user: AbstractBaseUser | AnonymousUser) -> Caller | None:
    if not isinstance(user, User) or not user.is_active:
        return None
    return caller_by_id(f"user:{user.pk}")


def caller_by_id(caller_id: str) -> Caller | None:
    return live.refresh().caller_named(caller_id)


def caller_of(request: HttpRequest) -> Caller | None:
    """The caller of a page that only reads. A presented key decides, even if it is wrong."""
    if (key := presented_key(request.headers)) is not None:
        return live.caller_for_key(key)
    return caller_of_user(request.user)
