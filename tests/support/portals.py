"""Real portal processes, driven as their users drive them."""

import json
import re
import secrets
import signal
import sqlite3
import ssl
import subprocess
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import httpx2
import psycopg
from yarl import URL

from registry.directory.published import hash_key
from tests.support.agents import Agent
from tests.support.commands import ROOT, TOOLWHARF, ForkedProcess, fork_servers, run_to_end
from tests.support.databases import SQLITE_FILE, migrated_storage, storage
from tests.support.waiting import WAIT_SECONDS, eventually, read_until

# The benchmarks and the layout tests take ROOT, TOOLWHARF and storage from here.
__all__ = ["ROOT", "TOOLWHARF", "ForkedPortal", "RunningPortal", "forked_portal", "storage"]

# Long enough to migrate from nothing on a busy machine.
START_SECONDS = 120


@cache
def tls_context(certificate):
    """Shared, since loading the system's certificates takes longer than most tests."""
    return ssl.create_default_context(cafile=certificate)


def rows_of(cursor):
    if not cursor.description:
        return []
    columns = [column[0] for column in cursor.description]
    return [dict(zip(columns, row, strict=True)) for row in cursor]


class RunningPortal:
    """A portal whose commands are run by the real executable."""

    start_process = subprocess.Popen

    def __init__(self, folder, env, program=(TOOLWHARF,), certificate=None):
        self.verify = tls_context(certificate)
        self.folder, self.env, self.program = folder, env, program
        self.is_production = "DATABASE_URL" in env
        self.log = folder / f"portal-{secrets.token_hex(3)}.log"
        self.log.touch()
        self.server = self.worker = self.admin_key = self.cookies = None
        self.port, self.start_output = 0, ""
        self._postgresql = self._sqlite = None
        self.emptied_at = datetime.now(UTC)
        self.http = httpx2.Client(timeout=WAIT_SECONDS * 2, trust_env=False, verify=self.verify)

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.stop()
        self.http.close()
        if self._postgresql:
            self._postgresql.close()

    @property
    def output(self):
        return self.log.read_text()

    def run(self, *arguments, **variables):
        command = [*self.program, *arguments]
        return run_to_end(self.start_process, command, self.env | variables, self.folder)

    def output_of(self, *arguments, **variables):
        """Run a command that must succeed, and return what it prints."""
        result = self.run(*arguments, **variables)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def spawn(self, *command):
        """Start a command that writes to the portal's log. Only `toolwharf` can be a fork."""
        start_process = self.start_process if command[0] == TOOLWHARF else subprocess.Popen
        with self.log.open("a") as log:
            return start_process(command, env=self.env, cwd=self.folder, stdout=log, stderr=log)

    def start(self, *arguments, worker=True):
        if self.is_production and worker:
            self.worker = self.spawn(*self.program, "worker", "--beat")
        self.launch(*self.program, "serve", "--port", str(self.port), *arguments)
        if not self.admin_key:
            self.admin_key = self.new_admin_key()
        if not self.is_production:
            # Kept while the server runs, since each new connection parses the whole schema.
            self._sqlite = self._connect_to_sqlite()
        return self

    def new_admin_key(self):
        return self.output_of("key", "create", "root", "--scope", "admin").strip()

    def launch(self, *command):
        seen = len(self.output)
        self.server = self.spawn(*command)

        def address():
            assert self.server.poll() is None, self.output
            return re.search(r'running at (\S+)/[\n"]', self.output[seen:])

        self.url = eventually(address, START_SECONDS)[1]
        self.port = self.port or URL(self.url).port
        self.start_output = self.output[seen:]

    def stop(self, signum=signal.SIGINT):
        if self._sqlite:
            self._sqlite.close()
            self._sqlite = None
        processes = [process for process in (self.server, self.worker) if process]
        for process in processes:
            process.send_signal(signum)
        self.server = self.worker = None
        return [process.wait(WAIT_SECONDS) for process in processes]

    def api(self, method, path, body=None, *, key="admin", headers=None, **options):
        key = self.admin_key if key == "admin" else key
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        url = self.url + (path if path.startswith("/") else f"/api/portal/{path}")
        return self.http.request(method, url, json=body, headers=headers, **options)

    def ok(self, method, path, body=None, **options):
        response = self.api(method, path, body, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def create_bundle(self, bundle_id, **fields):
        """Returns the first sync's job, once it has ended."""
        self.ok("POST", "bundles", {"bundleId": bundle_id, **fields})
        # Asking the database is much cheaper than asking the API again and again.
        finished = (
            "SELECT job.id FROM registry_syncjob job JOIN registry_bundle b ON b.id = job.bundle_id"
            f" WHERE b.bundle_id = '{bundle_id}' AND finished_at IS NOT NULL ORDER BY job.id"
        )
        first, *_ = eventually(lambda: self.sql(finished), 2 * WAIT_SECONDS)
        return self.ok("GET", f"jobs/{first['id']}")

    def add_bundle(self, bundle_id, **fields):
        job = self.create_bundle(bundle_id, **fields)
        assert job["status"] == "published", job
        return job

    def sync(self, bundle_id):
        return self.api("POST", f"bundles/{bundle_id}/sync")

    def add_route(self, route_key, *bundles, **fields):
        return self.ok("POST", "routes", {"routeKey": route_key, "bundles": bundles, **fields})

    def add_policy(self, name, action, **fields):
        return self.ok("POST", "policies", {"name": name, "action": action, **fields})

    def new_key(self, *scopes, **fields):
        return self.ok("POST", "keys", {"name": "agent", "scopes": scopes, **fields})["key"]

    def search(self, query, *, key="admin", **fields):
        # Escaped to ASCII, since the query may hold a lone surrogate.
        body, headers = json.dumps({"query": query, **fields}), {"Content-Type": "application/json"}
        return self.ok("POST", "/api/test/semantic-search", content=body, headers=headers, key=key)

    def wait_until_embedded(self):
        eventually(
            lambda: all(b["embeddedCount"] == b["toolCount"] for b in self.ok("GET", "bundles")),
            120,
        )

    def agent(self, path="/mcp?meta=false", era="modern", key="admin", **options):
        key = self.admin_key if key == "admin" else key
        return Agent(self.http, self.url + path, key, era, **options)

    def browser(self):
        options = {"follow_redirects": True, "trust_env": False, "verify": self.verify}
        return httpx2.Client(base_url=self.url, timeout=WAIT_SECONDS * 2, **options)

    @contextmanager
    def signed_in(self):
        """A client with an admin's session."""
        with self.browser() as client:
            if self.cookies:
                client.cookies = self.cookies
            else:
                assert client.get(self.login_link()).status_code == 200
                self.cookies = client.cookies
            yield client

    def login_link(self):
        """The link that the last start has printed, which saves a command. Not every start does."""
        printed = re.search(r"\S+/login/\S+", self.start_output)
        return printed[0] if printed else self.output_of("login-link").strip()

    def submit(self, path, form):
        """Posts an admin form, and returns the page that follows."""
        with self.signed_in() as browser:
            browser.get(path)
            return browser.post(
                path, data={"csrfmiddlewaretoken": browser.cookies["csrftoken"], **form}
            ).text

    def empty(self):
        """Delete the policies, teams, routes, bundles and records that a test has made."""
        for row in self.sql("SELECT name FROM registry_policy"):
            self.ok("DELETE", f"policies/{row['name']}")
        for kind, column in (("team", "name"), ("route", "route_key"), ("bundle", "bundle_id")):
            for row in self.sql(f"SELECT {column} FROM registry_{kind}"):
                self.ok("DELETE", f"{kind}s/{row[column]}")
        # A key that names something would keep a maintainer in a later test from using that name.
        for key in self.sql("SELECT id, scopes FROM registry_appkey"):
            if re.search(r'"(bundle|sync|tool|route|registry):[^*]', key["scopes"]):
                self.ok("DELETE", f"keys/{key['id']}")
        # Reading the records writes those that wait, which would else turn up in the next test.
        self.ok("GET", "/api/calls?limit=1")
        for table in (
            "gateway_call",
            "gateway_callrollup",
            "gateway_approval",
            "registry_unusedsearch",
        ):
            self.sql(f"DELETE FROM {table}")
        # Some may still be to come: another replica's, or those of a call that has not ended.
        self.emptied_at = datetime.now(UTC)

    def sql(self, query):
        """Run a statement on the portal's database, and return its rows."""
        if self.is_production:
            return rows_of(self._execute_in_postgresql(query))
        if self._sqlite:
            return rows_of(self._sqlite.execute(query))
        with closing(self._connect_to_sqlite()) as database:
            return rows_of(database.execute(query))

    def _connect_to_sqlite(self):
        path = Path(self.env["PORTAL_DATA_DIR"]) / SQLITE_FILE
        return sqlite3.connect(
            path, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )

    def reload_directory(self):
        """Make the portal notice what sql() has done to its configuration."""
        self._note_change()
        self.ok("GET", "routes")

    def _note_change(self):
        number = "txid_current()" if self.is_production else "0"
        self.sql(
            "INSERT INTO registry_directorychange (kind, row_id, transaction_number, created_at)"
            f" VALUES ('everything', 0, {number}, CURRENT_TIMESTAMP)"
        )

    def _execute_in_postgresql(self, query):
        """The connection is kept, since making one costs far more than a query."""
        if self._postgresql:
            # It fails if a test has restarted PostgreSQL.
            with suppress(psycopg.OperationalError):
                return self._postgresql.execute(query)
        self._postgresql = psycopg.connect(self.env["DATABASE_URL"], autocommit=True)
        return self._postgresql.execute(query)

    def calls_path(self, query):
        """The API's path for call records, without any that an earlier test's calls leave."""
        return f"/api/calls?since={self.emptied_at:%Y-%m-%dT%H:%M:%S.%fZ}&{query}"

    def listed_calls(self, query="", key="admin"):
        """This test's call records as the API lists them, newest first."""
        return self.ok("GET", self.calls_path(f"limit=200&{query}"), key=key)["results"]

    def calls(self, bundle_id, count=1):
        """The bundle's call records, oldest first, once there are so many."""
        since = f"{self.emptied_at:%Y-%m-%d %H:%M:%S.%f}"
        if self.is_production:
            since += "+00"
        condition = f"bundle_id = '{bundle_id}' AND started_at > '{since}'"
        query = f"SELECT * FROM gateway_call WHERE {condition} ORDER BY started_at"
        return read_until(lambda: self.sql(query), lambda rows: len(rows) >= count)

    def everything_stored(self):
        tables = (
            "SELECT tablename AS name FROM pg_tables WHERE schemaname = 'public'"
            if self.is_production
            else "SELECT name FROM sqlite_master WHERE type = 'table'"
        )
        return str([self.sql(f"SELECT * FROM {table['name']}") for table in self.sql(tables)])


class ForkedPortal(RunningPortal):
    """A portal whose commands are forks, which start sooner and take the tests' shortcuts."""

    def start_process(self, command, *, env, **options):
        server = fork_servers().for_portal(command, env)
        return ForkedProcess(command, env=env, server=server, **options)

    def new_admin_key(self):
        """As `toolwharf key create` stores it, without the cost of starting Django."""
        key = f"twk_{secrets.token_urlsafe(32)}"
        self.sql(
            "INSERT INTO registry_appkey (name, scopes, hint, hash, created_at, previous_hash,"
            " created_by, created_by_id, rotated_by, rotated_by_id)"
            f" VALUES ('root', '[\"admin\"]', '{key[:8]}', '{hash_key(key)}', CURRENT_TIMESTAMP,"
            " '', '', '', '', '')"
        )
        self._note_change()
        return key


@contextmanager
def forked_portal(folder, **settings):
    """A portal, not yet started, on a migrated database of this run's mode."""
    with migrated_storage(folder) as env, ForkedPortal(folder, env | settings) as portal:
        yield portal
