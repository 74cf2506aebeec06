"""`suite start` and `sync`: starting a job on a hosted portal, and waiting for it."""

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
from registry.outbound.http import read_body, unrestricted_http
from registry.protocol import as_object
from registry.protocol.failures import UpstreamFailure, as_sentence
from testbench.refusals import Refused
from testbench.suites.reports import Result, printable

# A job that outlasts the first wait is a long one, and need not be asked about often.
POLL_SECONDS = 0.5
# Within what proxies allow a quiet request.
FIRST_WAIT_SECONDS = 10


class _PortalClient:
    def __init__(self, url: str, seconds: float) -> None:
        try:
            key = read_secret(os.environ, "PORTAL_KEY")
        except StartError as error:
            raise Refused(str(error)) from None
        if not (key and key.isascii() and key.isprintable()):
            raise Refused("Put a key of the portal into PORTAL_KEY.")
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
            output.fail(f"The portal failed. {as_sentence(failure)}")
        except TimeoutError:
            output.fail(f"It had not ended after {self._seconds:g} s. It goes on in the portal.")

    def download(self, path: str) -> bytes:
        """Return the body at this path. It is empty if the request fails."""

        async def fetch() -> bytes:
            try:
                async with (
                    asyncio.timeout(FIRST_WAIT_SECONDS),
                    self._http.request("GET", self._url + path, self._headers) as response,
                ):
                    return await read_body(response) if response.status == 200 else b""
            finally:
                await self._http.close()

        with suppress(UpstreamFailure, TimeoutError):
            return output.run_until_signal(fetch())
        return b""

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
        retry_after = response.headers.get("Retry-After", "")
        if response.status == 429 and retry_after.isdigit():
            await asyncio.sleep(int(retry_after))
            return await self._request(method, path)
        try:
            answer = as_object(jsontext.parse(body))
        except jsontext.InvalidJson:
            answer = {}
        if "id" in answer and isinstance(answer.get("status"), str):
            return answer
        detail = answer.get("detail", "Is --portal its URL?")
        raise Refused(f"The portal answered HTTP {response.status}. {detail}")


def start_suite(
    suite_id: int, url: str, seconds: float, junit: Path | None, as_json: bool
) -> NoReturn:
    with output.refusals_as_wrong_usage():
        portal = _PortalClient(url, seconds)
        reporter = output.Reporter(junit, as_json=as_json)
    run = portal.run_job(f"/api/suites/{suite_id}/runs", "/api/runs")
    for result in run["results"]:
        reporter.report(Result(result["name"], result["status"], result["detail"]))
    junit_xml = portal.download(f"/api/runs/{run['id']}?format=junit") if junit else b""
    reporter.finish(f"Suite {suite_id}", junit_xml)


def sync(bundle_id: str, url: str, seconds: float) -> NoReturn:
    with output.refusals_as_wrong_usage():
        portal = _PortalClient(url, seconds)
    path = f"/api/portal/bundles/{quote(bundle_id, safe='', errors='replace')}/sync"
    job = portal.run_job(path, "/api/portal/jobs")
    for problem in job["problems"]:
        parts = (problem["severity"], problem["tool"], problem["message"])
        output.print_line(printable(": ".join(part for part in parts if part)), err=True)
    output.print_line(f"{bundle_id}: {job['status']}. Tools: {job['toolCount']}.")
    raise typer.Exit(output.FAILED if job["status"] == "failed" else 0)
