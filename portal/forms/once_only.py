"""A form that is sent twice acts once, and both requests get the first one's redirect.

Django masks the CSRF token anew in each page. So the same token and the same values mean the same
form, sent again. A view that does not redirect has changed nothing, and its form may be sent again.
"""

import hashlib
import json
import time
from base64 import urlsafe_b64encode
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cryptography.fernet import Fernet
from django.db import Error, IntegrityError, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render

from portal.forms.browser_requests import is_form_of_a_page
from registry.lib.lifecycle import release_connection
from registry.models import Submission

# How long the second request waits for the first, and how often it looks.
WAIT_SECONDS = 30
POLL_SECONDS = 0.05

_CLAIM = "toolwharf.submission"


class _SentForm:
    def __init__(self, request: HttpRequest) -> None:
        files = [(upload.name, upload.size) for _, some in request.FILES.lists() for upload in some]
        parts = [request.session.session_key, request.get_full_path(), [*request.POST.lists()]]
        text = json.dumps([*parts, files]).encode()
        self._digest = hashlib.sha256(b"digest" + text).hexdigest()
        # The response may hand over a new secret, which the database alone must not give away.
        self._cipher = Fernet(urlsafe_b64encode(hashlib.sha256(b"cipher" + text).digest()))
        self._rows = Submission.objects.filter(digest=self._digest)

    def claim(self) -> bool:
        """Returns False if another request has sent this form."""
        self._rows.expired().delete()
        try:
            with transaction.atomic():
                Submission.objects.create(digest=self._digest)
        except IntegrityError:
            return False
        return True

    def end(self, response: HttpResponse) -> None:
        if not isinstance(response, HttpResponseRedirect):
            self._rows.delete()
            return
        cookies = [cookie.OutputString() for cookie in response.cookies.values()]
        sealed = self._cipher.encrypt(json.dumps([response.url, cookies]).encode())
        self._rows.update(sealed_response=sealed.decode())

    def first_response(self) -> HttpResponse | None:
        """Returns None if the first request has not ended in a redirect, or not yet."""
        sealed = self._rows.values_list("sealed_response", flat=True).first()
        if not sealed:
            return None
        url, cookies = json.loads(self._cipher.decrypt(sealed))
        response = HttpResponseRedirect(url)
        for cookie in cookies:
            response.cookies.load(cookie)
        return response


class OnceOnly:
    """Middleware. It goes before all that set cookies, so that it can repeat theirs."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        response = self._get_response(request)
        if form := request.META.get(_CLAIM):
            # The view's own response says more than an error about this row would.
            with suppress(Error):
                form.end(response)
        return response

    def process_view(self, request: HttpRequest, *view_and_arguments: Any) -> HttpResponse | None:
        # A stranger must not be able to fill the table.
        if not is_form_of_a_page(request) or not request.user.is_authenticated:
            return None
        form = _SentForm(request)
        gives_up_at = time.monotonic() + WAIT_SECONDS
        while not form.claim():
            if response := form.first_response():
                return response
            if time.monotonic() > gives_up_at:
                return render(request, "portal/forms/form_under_way.html", status=409)
            release_connection()
            time.sleep(POLL_SECONDS)
        request.META[_CLAIM] = form
        return None
