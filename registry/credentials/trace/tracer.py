"""Filling in a trace: which step each request belongs to, and how each step has ended."""

from django.conf import settings
from django.utils import timezone
from mcp.client.oauth import OAuthError

from registry.credentials.client_document import document_url
from registry.credentials.trace.recording import Recording, RecordingHttp
from registry.credentials.trace.steps import STEP_NAMES, Exchange, Step, StepName, Trace
from registry.credentials.trace.wording import Wording, query_of
from registry.protocol.failures import UpstreamFailure, as_sentence
from registry.sources.spec import BundleSpec

# The OAuth client makes at most four requests in one step.
MAX_EXCHANGES = 6
# It may quote the server's description.
MAX_FAILURE_LENGTH = 1500

# The OAuth client's reasons for failures that belong to another step than its last request does.
_STEP_OF_REASON: dict[str, StepName] = {
    "pkce_not_advertised": "Server metadata",
    "no_authorization_endpoint": "Server metadata",
    "client_issuer_mismatch": "Server metadata",
    "registration_not_supported": "Registration",
    "scope_excluded": "Authorization",
    "invalid_settings": "Authorization",
}
# With these, it has found that a callback is from the right issuer, and holds a refusal.
_REFUSALS = ("access_denied", "authorization_refused")
_WITHOUT_DOCUMENT: dict[StepName, str] = {
    "Challenge": "The server did not ask for a token.",
    "Resource metadata": "The server publishes no resource metadata.",
    "Server metadata": (
        "The authorization server publishes no metadata, so default or configured endpoints "
        "are used."
    ),
}
_BY_DOCUMENT = "The URL of the portal's metadata document is its client ID."
_WAITING = (
    "The browser has not come back. If the authorization server showed an error instead, check "
    "that it knows this client ID and this redirect URI."
)


class Tracer:
    """Traces the part of an attempt that one request to the portal makes, through `http`."""

    def __init__(self, spec: BundleSpec, begun: Trace | None = None) -> None:
        self._spec = spec
        self.http = RecordingHttp(settings.ADDRESS_POLICY)
        url = self._wording().url(spec.base_url or spec.url)
        self.trace = begun or Trace(url, timezone.now())

    def sent_browser_to(self, url: str) -> None:
        wording = self._wording(url)
        self._add_recordings(wording)
        self._settle_steps_before("Authorization")
        if document_url() and query_of(url).get("client_id") == document_url():
            self.trace.step("Registration").note = _BY_DOCUMENT
        step = self.trace.step("Authorization")
        step.status, step.note = "waiting", _WAITING
        step.exchanges = [Exchange(wording.authorization_request(url))]

    def browser_came_back(self, url: str, failure: UpstreamFailure | None) -> None:
        wording = self._wording(url)
        has_asked_for_token = bool(self.http.recordings)
        is_from_issuer = failure is None or has_asked_for_token or _reason_of(failure) in _REFUSALS
        answer = wording.callback(url, is_from_issuer=is_from_issuer)
        step = self.trace.step("Authorization")
        step.status, step.note = "passed", ""
        step.exchanges = [Exchange(each.request, answer) for each in step.exchanges]
        self._add_recordings(wording)
        if failure:
            self._fail("Token" if has_asked_for_token else "Authorization", failure, wording)

    def got_token(self) -> None:
        """End an attempt that needed no browser."""
        self._add_recordings(self._wording())
        self._settle_steps_before("Token")

    def failed(self, failure: UpstreamFailure) -> None:
        """End an attempt that failed before the browser was sent anywhere."""
        wording = self._wording()
        self._add_recordings(wording)
        recordings = self.http.recordings
        last = recordings[-1].step if recordings else STEP_NAMES[0]
        name = _STEP_OF_REASON.get(_reason_of(failure), last)
        self._settle_steps_before(name)
        self._fail(name, failure, wording)

    def used_stored_tokens(self) -> None:
        for step in self.trace.steps:
            step.status, step.note = "skipped", "The tokens of an earlier sign-in are used."

    def _wording(self, browser_url: str = "") -> Wording:
        return Wording(self._spec.redactor, self.http.recordings, browser_url)

    def _add_recordings(self, wording: Wording) -> None:
        for recording in self.http.recordings:
            step = self.trace.step(recording.step)
            step.exchanges = [*step.exchanges, wording.exchange(recording)][-MAX_EXCHANGES:]
            if _has_answer(recording):
                step.status, step.note = "passed", ""
            else:
                step.status, step.note = "not found", _WITHOUT_DOCUMENT.get(step.name, "")

    def _fail(self, name: StepName, failure: UpstreamFailure, wording: Wording) -> None:
        step = self.trace.step(name)
        step.status, step.note = "failed", ""
        self.trace.failure = wording.text(as_sentence(failure), MAX_FAILURE_LENGTH)

    def _settle_steps_before(self, name: StepName) -> None:
        for step in self.trace.steps[: STEP_NAMES.index(name)]:
            if not step.exchanges:
                step.status, step.note = "skipped", self._why_skipped(step)

    def _why_skipped(self, step: Step) -> str:
        if step.name == "Authorization":
            return "Client credentials need nobody's approval."
        if step.name == "Registration":
            if self._spec.auth and self._spec.auth.client_id:
                return "The client is registered already, and its ID is in the settings."
            return "An earlier registration is used again."
        return "The OAuth options name the endpoints, so nothing is discovered."


def _has_answer(recording: Recording) -> bool:
    if recording.step == "Challenge":
        return recording.status in (401, 403)
    return recording.has_document


def _reason_of(failure: BaseException) -> str:
    """Find the OAuth client's own word for a failure, in the error that it was made from."""
    error: BaseException | None = failure
    while error is not None and not isinstance(error, OAuthError):
        error = error.__context__
    return error.reason if error else ""
