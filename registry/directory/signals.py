"""Telling the directory of changed users and OAuth tokens, whose models are not the portal's."""

from typing import Any

from django.contrib.auth.models import User
from django.db.models.signals import post_save, pre_delete
from django.dispatch import receiver
from oauth2_provider.models import AccessToken

from registry.models import DirectoryChange
from registry.models.teams import lock_user

Kind = DirectoryChange.Kind


@receiver([post_save, pre_delete], sender=User)
def _on_user_change(
    instance: User, update_fields: frozenset[str] | None = None, **kwargs: Any
) -> None:
    if update_fields != frozenset({"last_login"}):
        DirectoryChange.objects.note(Kind.USER, instance.pk)


@receiver([post_save, pre_delete], sender=AccessToken)
def _on_token_change(instance: Any, **kwargs: Any) -> None:
    # A client's registration token has no user, and opens nothing.
    if instance.user_id:
        DirectoryChange.objects.note(Kind.USER, instance.user_id)


@receiver(pre_delete, sender=AccessToken)
def _lock_before_deletion(instance: Any, **kwargs: Any) -> None:
    """Keep the deletion of a client from running into the refresh of one of its tokens."""
    if instance.user_id:
        lock_user(instance.user_id)
