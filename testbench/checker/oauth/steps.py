"""The steps that follow a server's 401, as a client would: challenge, resource, issuers."""

import time
from collections.abc import Awaitable, Callable

from registry.outbound.challenges import parse_challenge
from registry.protocol import as_list
from registry.transports.endpoints import RemoteEndpoint
from testbench.checker.grading import Options, Skip, grade
from testbench.checker.oauth import documents
from testbench.checker.oauth.fetching import Answer, Fetcher, shown
from testbench.raw_client.client import quoted
from testbench.raw_client.violations import Violation
from testbench.suites.reports import Result

MAX_ISSUERS = 5


async def check_oauth(
    endpoint: RemoteEndpoint, seconds: float, options: Options, report: Callable[[Result], None]
) -> None:
    steps = _Steps(Fetcher(endpoint, seconds), options)
    challenge = await steps.run("OAuth challenge", steps.challenge())
    resource = await steps.run("Resource metadata", steps.resource_metadata())
    if not (options.checks_oauth or steps.shows_oauth or steps.was_cut_off):
        # OAuth is optional, and such a server takes a key of some other kind.
        report(Result("OAuth", "skip", "It has no Bearer challenge and no resource metadata."))
        return
    report(challenge)
    report(resource)
    if not steps.issuers:
        report(Result("Authorization server", "skip", "No resource metadata names one."))
    for number, issuer in enumerate(steps.issuers[:MAX_ISSUERS], 1):
        name = "Authorization server" + (f" {number}" if len(steps.issuers) > 1 else "")
        report(await steps.run(name, steps.server_metadata(issuer)))
    if len(steps.issuers) > MAX_ISSUERS:
        detail = f"Only the first {MAX_ISSUERS} of {len(steps.issuers):,} are examined."
        report(Result("Further authorization servers", "skip", detail))


class _Steps:
    """Each step returns its summary, and leaves what it has learnt to the next."""

    def __init__(self, fetcher: Fetcher, options: Options) -> None:
        self._fetcher = fetcher
        self._options = options
        self._violations: list[Violation] = []
        # The parameters of the challenge, if there was one.
        self._params: dict[str, str] | None = None
        self.shows_oauth = False
        # Whether a request got no answer, which leaves open what the server offers.
        self.was_cut_off = False
        self.issuers: list[str] = []

    async def run(self, name: str, step: Awaitable[str]) -> Result:
        self._violations = []
        summary = ""
        started = time.monotonic()
        try:
            summary = await step
        except Skip as reason:
            return Result(name, "skip", str(reason))
        except Violation as violation:
            self._violations.append(violation)
            self.was_cut_off |= violation.rule == "oauth-unreachable"
        return grade(name, summary, self._violations, self._options, time.monotonic() - started)

    async def challenge(self) -> str:
        answer = await self._fetcher.ask_without_token()
        if answer.status not in (401, 403):
            raise Skip(f"A request with no token got HTTP {answer.status}.")
        challenge = parse_challenge(answer.challenge, answer.url)
        self._params = challenge.params if challenge else {}
        has_bearer = "bearer" in answer.challenge.lower().replace(",", " ").split()
        self.shows_oauth = has_bearer or "resource_metadata" in self._params
        if answer.status != 401:
            self._add("oauth-challenge", f"A request with no token got HTTP {answer.status}.")
        if not has_bearer:
            self._add("oauth-challenge", "Its refusal has no WWW-Authenticate: Bearer.")
        scope = self._params.get("scope", "")
        if "offline_access" in scope.split():
            self._add("offline-access", "The challenge asks for offline_access.")
        return f"HTTP {answer.status}" + (f", for the scope {quoted(scope)}" if scope else "")

    async def resource_metadata(self) -> str:
        found = await self._find_resource_metadata()
        self.shows_oauth = True
        self._violations += documents.resource_violations(found, self._fetcher.server_url)
        lacks_scope = self._params is not None and not self._params.get("scope")
        if lacks_scope and found.document.get("scopes_supported"):
            self._add("challenge-scope", "It lists scopes, but the challenge names none.")
        listed = as_list(found.document["authorization_servers"])
        self.issuers = list(dict.fromkeys(filter(documents.is_url, listed)))
        return f"at {shown(found.url)}"

    async def server_metadata(self, issuer: str) -> str:
        self._require_safe(issuer, "The issuer")
        if "?" in issuer or "#" in issuer:
            raise Violation("issuer-url", f"The issuer is {shown(issuer)}.")
        urls = documents.server_metadata_urls(issuer)
        found, misses = await self._fetcher.find(urls, ["token_endpoint", "authorization_endpoint"])
        if found is None:
            raise Violation("server-metadata", " ".join(misses))
        self._violations += documents.server_violations(found, issuer, self._fetcher)
        return f"at {shown(found.url)}"

    async def _find_resource_metadata(self) -> Answer:
        urls = documents.resource_metadata_urls(self._fetcher.server_url)
        named = (self._params or {}).get("resource_metadata")
        if documents.is_url(named):
            self._require_safe(named, "resource_metadata")
            urls.insert(0, named)
        elif named is not None:
            self._add("resource-metadata", "The challenge's resource_metadata is no HTTP URL.")
        found, misses = await self._fetcher.find(urls, ["authorization_servers"])
        if found is None:
            detail = f"No document has authorization_servers. {' '.join(misses)}"
            raise Violation("resource-metadata", detail)
        if misses and named == urls[0]:
            self._add("resource-metadata", f"The challenge names the wrong place: {misses[0]}")
        return found

    def _require_safe(self, url: str, what: str) -> None:
        """Note a URL that is not secure. Raises Violation unless it is on the server's origin."""
        if not self._fetcher.may_follow(url):
            raise Violation("oauth-https", f"{what} is {shown(url)}, which was not requested.")
        if not self._fetcher.is_secure(url):
            self._add("oauth-https", f"{what} is {shown(url)}.")

    def _add(self, rule: str, detail: str) -> None:
        self._violations.append(Violation(rule, detail))
