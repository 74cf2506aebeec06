"""Who made a request that reached Django."""

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser, User
from django.contrib.auth.signals import user_logged_in, user_login_failed
from django.dispatch import receiver
from django.http import HttpRequest

from registry.activity import log
from registry.callers import ADMIN, Caller, presented_key
from registry.live import live
from registry.models import AppKey


def caller_of_user(user: AbstractBaseUser | AnonymousUser) -> Caller | None:
    if not isinstance(user, User) or not user.is_active:
        return None
    return Caller(f"user:{user.pk}", user.username, (ADMIN,) if user.is_superuser else ())


def caller_by_id(caller_id: str) -> Caller | None:
    """As it is now, for work that it asked for earlier. None if it can no longer sign in."""
    kind, _, number = caller_id.partition(":")
    if kind == "key" and (key := AppKey.objects.filter(pk=number).first()):
        return None if key.is_expired else key.caller
    user = User.objects.filter(pk=number).first() if kind == "user" else None
    return caller_of_user(user) if user else None


@receiver(user_logged_in)
def _log_sign_in(user: User, **kwargs: object) -> None:
    if caller := caller_of_user(user):
        log.write("INFO", "auth", f"{caller.label} signed in.", caller_id=caller.id)


@receiver(user_login_failed)
def _log_failed_sign_in(**kwargs: object) -> None:
    # Not with the name that was typed, which is often a password in the wrong field.
    log.write("WARN", "auth", "Authentication failed at the sign-in page.")


def caller_of(request: HttpRequest) -> Caller | None:
    """For pages that only read. A key that is presented decides, even if it is wrong."""
    if (key := presented_key(request.headers)) is not None:
        return live.caller_for_key(key)
    return caller_of_user(request.user)
