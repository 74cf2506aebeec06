"""One-time sign-in links, and the first admin."""

from django.conf import settings
from django.contrib.auth.models import User
from django.core import signing
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.crypto import constant_time_compare, salted_hmac
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from portal.signin.events import log_refused_sign_in, sign_in
from registry.lib.environment import StartError
from registry.models import PortalState

FIRST_ADMIN = "admin"
LINK_HOURS = 24

_SALT = "toolwharf sign-in link"
_MAKE_ADMIN = "Run: toolwharf manage createsuperuser"


def _fingerprint(user: User) -> str:
    """Digest what changes with each sign-in. That change is what uses a link up."""
    digest = salted_hmac(_SALT, f"{user.password} {user.last_login}", algorithm="sha256")
    return digest.hexdigest()[:24]


def _signer() -> signing.TimestampSigner:
    return signing.TimestampSigner(salt=_SALT, sep=".")


def link_for(user: User) -> str:
    token = _signer().sign(f"{user.pk}.{_fingerprint(user)}")
    return f"{PortalState.address()}/login/{token}"


def create_first_admin() -> User | None:
    """Create the first admin, with no password. Returns None if there is an admin already."""
    if User.objects.filter(is_superuser=True).exists():
        return None
    if User.objects.filter(username=FIRST_ADMIN).exists():
        raise StartError(
            f"There is no admin, and the name {FIRST_ADMIN!r} belongs to an ordinary user. "
            f"{_MAKE_ADMIN}"
        )
    return User.objects.create_superuser(FIRST_ADMIN)


def notices_for_this_start() -> list[str]:
    """Give a link to a new first admin, or to a local portal's admin who has no password.

    A portal that has lost its admins still starts, since agents depend on it.
    """
    admins = User.objects.filter(is_superuser=True, is_active=True)
    try:
        admin = create_first_admin()
    except StartError as error:
        return [str(error)]
    if admin is None and settings.IS_LOCAL:
        admin = admins.filter(username=FIRST_ADMIN).first()
    if admin and not admin.has_usable_password():
        return [f"Sign in once, as {FIRST_ADMIN}: {link_for(admin)}"]
    return [] if admins.exists() else [f"Every admin is disabled. {_MAKE_ADMIN}"]


def _use_up(token: str) -> User | None:
    """Use a link up, and return its user. Returns None if it is not valid, or no longer."""
    try:
        signed = _signer().unsign(token, max_age=LINK_HOURS * 3600)
    except signing.BadSignature:
        return None
    user_id, _, fingerprint = signed.partition(".")
    user = User.objects.filter(pk=user_id, is_active=True).first()
    if user is None or not constant_time_compare(fingerprint, _fingerprint(user)):
        return None
    # Of two requests that race, only one changes the row.
    unused = User.objects.filter(pk=user.pk, last_login=user.last_login)
    return user if unused.update(last_login=timezone.now()) else None


@never_cache
@require_GET
def follow_link(request: HttpRequest, token: str) -> HttpResponse:
    if user := _use_up(token):
        sign_in(request, user, "with a one-time link")
        return redirect("home")
    log_refused_sign_in(request, "the one-time link is wrong, used or expired")
    return render(request, "portal/signin/link_used.html", {"hours": LINK_HOURS}, status=403)
