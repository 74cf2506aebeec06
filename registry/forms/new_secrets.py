"""Handing a new secret from the view that made it to the page that shows it, once.

It crosses the redirect in an encrypted cookie, so that no session or address holds it.
"""

import json

from cryptography.fernet import InvalidToken
from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from registry.secrets.encryption import cipher

COOKIE = "newsecret"
LIFE_SECONDS = 120


def redirect_with_secret(request: HttpRequest, path: str, secret: str) -> HttpResponse:
    response = HttpResponseRedirect(path)
    contents = json.dumps([request.user.pk, path, secret])
    response.set_cookie(
        COOKIE,
        cipher(COOKIE).encrypt(contents.encode()).decode(),
        max_age=LIFE_SECONDS,
        path=path,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Strict",
    )
    return response


def secret_for(request: HttpRequest) -> str:
    """Return the secret that was sent to this user and this page, or ""."""
    try:
        contents = cipher(COOKIE).decrypt(request.COOKIES.get(COOKIE, "").encode(), LIFE_SECONDS)
    except InvalidToken:
        return ""
    user_id, path, secret = json.loads(contents)
    return str(secret) if (user_id, path) == (request.user.pk, request.path) else ""


def forget_secret(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    """Pass the page that has shown the secret through this."""
    if COOKIE in request.COOKIES:
        response.delete_cookie(COOKIE, request.path, samesite="Strict")
    return response
