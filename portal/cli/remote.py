"""Asking a hosted portal. `suite start` and `sync` start a job there, and wait for it."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote

import typer

from portal.cli import output
from registry.lib import addresses, jsontext
from registry.lib.environment import StartError, read_secret
from registry.lib.jsontext import JsonObject
from registry.outbound.bodies import read_body
from registry.outbound.http import unrestricted_http
from registry.protocol import as_object, retry_after
from registry.protocol.failures import UpstreamFailure, as_sentence
from testbench.refusals import Refused
from testbench.suites.reports import Result, printable
from testbench.suites.trials import Trial

# A job that outlasts the first wait is a long one, and need not be asked about often.
POLL_SECONDS = 0.5
# Within what proxies allow a quiet request.
FIRST_WAIT_SECONDS = 10
CHECK_THE_URL = "Check that --portal is the portal's URL."


class PortalClient:
    def __init__(self, url: str, seconds: float) -> None:
        try:
            key = read_secret(os.environ, "PORTAL_KEY")
        except StartError as error:
            raise Refused(str(error)) from None
        if not (key and key.isascii() and key.isprintable()):
            raise Refused("Set the environment variable PORTAL_KEY to one of the portal's keys.")
        if problem := addresses.url_problem(url):
            raise Refused(f"--portal: {problem}")
        self._url = url.rstrip("/")
        self._seconds = seconds
        self._headers = {"Authorization": f"Bearer {key}"}
        self._http = unrestricted_http()

    def run_job(self, start_path: str, read_path: str) -> JsonObject:
        """Start a job, and return it once it has ended. Exits if that fails."""
        try:
            return output.run_until_signal(self._start_and_poll(start_path, read_path))
        except Refused as refusal:
            output.fail(str(refusal))
        except UpstreamFailure as failure:
            output.fail(f"The request to the portal failed. {as_sentence(failure)}")
        except TimeoutError:
            output.fail(
                f"The job had not ended after {self._seconds:g} s, and goes on in the portal. "
                "To wait longer, raise --timeout."
            )

    def download(self, path: str) -> bytes:
        """Return the body at this path. It is empty if the request fails."""
        with suppress(UpstreamFailure, TimeoutError):
            status, body = output.run_until_signal(self._send_once("GET", path, FIRST_WAIT_SECONDS))
            return body if status == 200 else b""
        return b""

    def send(
        self, method: str, path: str, body: bytes | None = None, media_type: str = ""
    ) -> bytes:
        """Return the body of an answer with the status 200 or 422. Exits on any other outcome."""
        try:
            status, answer = output.run_until_signal(
                self._send_once(method, path, self._seconds, body, media_type)
            )
        except UpstreamFailure as failure:
            output.fail(f"The request to the portal failed. {as_sentence(failure)}")
        except TimeoutError:
            output.fail(
                f"The portal had not answered after {self._seconds:g} s. It may still be at work."
            )
        if status not in (200, 422):
            output.fail(_refusal_of(status, answer))
        return answer

    async def _send_once(
        self,
        method: str,
        path: str,
        seconds: float,
        body: bytes | None = None,
        media_type: str = "",
    ) -> tuple[int, bytes]:
        headers = self._headers | ({"Content-Type": media_type} if media_type else {})
        async with (
            asyncio.timeout(seconds),
            unrestricted_http() as http,
            http.request(method, self._url + path, headers, body) as response,
        ):
            return response.status, await read_body(response)

    async def _start_and_poll(self, start_path: str, read_path: str) -> JsonObject:
        try:
            async with asyncio.timeout(self._seconds):
                job = await self._request("POST", f"{start_path}?wait={FIRST_WAIT_SECONDS}")
                while job["status"] in ("queued", "running"):
                    await asyncio.sleep(POLL_SECONDS)
                    job = await self._request("GET", f"{read_path}/{job['id']}")
                return job
        finally:
            await self._http.close()

    async def _request(self, method: str, path: str) -> JsonObject:
        async with self._http.request(method, self._url + path, self._headers) as response:
            body = await read_body(response)
        seconds = retry_after.seconds_in(response.headers)
        if response.status == 429 and seconds is not None:
            await asyncio.sleep(seconds)
            return await self._request(method, path)
        answer = object_in(body)
        if "id" in answer and isinstance(answer.get("status"), str):
            return answer
        raise Refused(_refusal_of(response.status, body))


def object_in(body: bytes) -> JsonObject:
    """Parse a JSON object. Any other body, as from a URL that is not a portal's, gives {}."""
    try:
        return as_object(jsontext.parse(body))
    except jsontext.InvalidJson:
        return {}


def _refusal_of(status: int, body: bytes) -> str:
    return f"The portal answered HTTP {status}. {object_in(body).get('detail', CHECK_THE_URL)}"


def start_suite(
    suite_id: int, url: str, seconds: float, junit: Path | None, as_json: bool
) -> NoReturn:
    with output.refusals_as_wrong_usage():
        portal = PortalClient(url, seconds)
        reporter = output.Reporter(junit, as_json=as_json)
    run = portal.run_job(f"/api/suites/{suite_id}/runs", "/api/runs")
    for result in run["results"]:
        trials = list(map(Trial.from_json, result.get("trials", [])))
        reporter.report(Result(result["name"], result["status"], result["detail"], trials=trials))
    junit_xml = portal.download(f"/api/runs/{run['id']}?format=junit") if junit else b""
    reporter.finish(f"Suite {suite_id}", junit_xml)


def sync(bundle_id: str, url: str, seconds: float) -> NoReturn:
    with output.refusals_as_wrong_usage():
        portal = PortalClient(url, seconds)
    path = f"/api/portal/bundles/{quote(bundle_id, safe='', errors='replace')}/sync"
    job = portal.run_job(path, "/api/portal/jobs")
    for problem in job["problems"]:
        parts = (problem["severity"], problem["tool"], problem["message"])
        output.print_line(printable(": ".join(part for part in parts if part)), err=True)
    output.print_line(f"{bundle_id}: {job['status']}. Tools: {job['toolCount']}.")
    raise typer.Exit(output.FAILED if job["status"] == "failed" else 0)
