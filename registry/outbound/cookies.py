"""The cookies of one session with an upstream, such as a load balancer's."""

from aiohttp import ClientResponse, CookieJar
from multidict import CIMultiDict
from yarl import URL

from registry.outbound.redirects import is_same_origin


class SessionCookies:
    """Takes cookies from one origin, and returns them only to it. They are never stored."""

    def __init__(self, url: str) -> None:
        self._url = url
        # Made for the first cookie, since most servers set none.
        self._jar: CookieJar | None = None

    def take_from(self, response: ClientResponse) -> None:
        if "Set-Cookie" not in response.headers or not self._is_own(response.url):
            return
        if self._jar is None:
            # "unsafe" lets an IP address set cookies. A Secure one may go back the way it came.
            self._jar = CookieJar(
                unsafe=True, quote_cookie=False, treat_as_secure_origin=response.url.origin()
            )
        self._jar.update_cookies_from_headers(response.headers.getall("Set-Cookie"), response.url)

    def added_to(self, headers: CIMultiDict[str], url: URL) -> CIMultiDict[str]:
        """Add the cookies for a URL. One that is among the headers already takes precedence."""
        if self._jar is None or not self._is_own(url):
            return headers
        configured = [pair.strip() for pair in headers.get("Cookie", "").split(";") if pair.strip()]
        taken = {pair.partition("=")[0] for pair in configured}
        # The jar's selection drops or adds quotes, and a balancer compares the exact text.
        as_received = {(cookie.key, cookie.value): cookie.coded_value for cookie in self._jar}
        received = [
            f"{name}={as_received.get((name, cookie.value), cookie.value)}"
            for name, cookie in self._jar.filter_cookies(url).items()
            if name not in taken
        ]
        if received:
            headers = headers.copy()
            headers["Cookie"] = "; ".join(configured + received)
        return headers

    def _is_own(self, url: URL) -> bool:
        return is_same_origin(url, URL(self._url))
