"""deploy/compose.yaml as plain processes: nginx, two replicas, a worker, PostgreSQL and Redis."""

import grp
import os
import pwd
import re
import secrets
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from functools import partial

from scripts import services
from tests.support.certificates import self_signed
from tests.support.commands import ROOT, TOOLWHARF, forked
from tests.support.portals import ForkedPortal
from tests.support.processes import is_listening, reserved_port
from tests.support.waiting import WAIT_SECONDS, eventually

PREFIX = "/tools"


def sdk_command():
    return forked("tests.servers.sdk_server")


class Service(ExitStack):
    """One that can be stopped, and comes back on the same port."""

    def __init__(self, start):
        super().__init__()
        self.start = lambda: self.enter_context(start())
        self.url = self.start()

    @contextmanager
    def stopped(self):
        self.close()
        try:
            yield
        finally:
            self.start()


def nginx_configuration(folder, ports, replicas, certificate):
    """The shipped files, with only their addresses, paths and user changed."""
    text = (ROOT / "deploy/nginx.conf").read_text()
    [options] = re.findall(r"server web:8080 resolve(.*)", text)
    [block] = re.findall(r"location / (\{.*?\n    \})", text, re.DOTALL)
    servers = "".join(f"server 127.0.0.1:{port}{options}\n" for port in replicas)
    tls = f"ssl_certificate {certificate}; ssl_certificate_key {certificate};"
    text = re.sub(r"resolver .*\n.*server web.*", servers, text)
    text = text.replace("listen 8080;", f"listen 127.0.0.1:{ports} ssl; {tls}")
    text = text.replace("location / ", f"location /.well-known/oauth- {block}\nlocation {PREFIX}/ ")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    user = ""
    if services.IS_ROOT:
        user = f"user nobody {grp.getgrgid(pwd.getpwnam('nobody').pw_gid).gr_name};"
    main = (ROOT / "deploy/nginx-main.conf").read_text()
    main = main.replace("user nginx;", f"daemon off; pid {folder}/nginx.pid; {user}")
    return main.replace("include conf.d/*.conf;", f"access_log off; {paths}\n{text}")


class Cluster(ForkedPortal):
    """As a ForkedPortal, it is what a user sees: one https URL with a path."""

    def __init__(self, folder):
        self.stack, ports = ExitStack(), [reserved_port() for _ in range(5)]
        self.certificate = self_signed(folder / "nginx.pem")
        self.postgresql = self.stack.enter_context(
            Service(partial(services.postgresql, folder / "postgresql", ports[0]))
        )
        self.redis = self.stack.enter_context(
            Service(
                partial(services.redis_server, folder / "redis", ports[1], secrets.token_hex(8))
            )
        )
        self.url = f"https://127.0.0.1:{ports[2]}{PREFIX}"
        settings = {
            "DATABASE_URL": self.postgresql.url,
            "REDIS_URL": self.redis.url,
            "PORTAL_SECRET_KEY": secrets.token_hex(32),
            "PORTAL_PUBLIC_URL": self.url,
            "PORTAL_ALLOWED_NETWORKS": "127.0.0.1",
            "PORTAL_STDIO": "admins",
        }
        super().__init__(folder, os.environ | settings, certificate=self.certificate)
        self.front_port, self.ports, self.replicas = ports[2], ports[3:], [None, None]

    def start(self):
        """All at the same moment, on an empty database."""
        self.start_worker()
        self.start_replicas(0, 1)
        path = self.folder / "nginx.conf"
        path.write_text(
            nginx_configuration(self.folder, self.front_port, self.ports, self.certificate)
        )
        command = [
            services.programs(services.NGINX) / "nginx",
            "-c",
            path,
            "-e",
            self.folder / "nginx.log",
        ]
        nginx = self.stack.enter_context(subprocess.Popen(command))
        self.stack.callback(nginx.terminate)
        eventually(lambda: nginx.poll() is not None or is_listening(self.front_port))
        assert nginx.poll() is None
        self.admin_key = self.new_admin_key()
        return self

    def start_worker(self):
        self.worker = self.spawn(TOOLWHARF, "worker", "--beat")

    def start_replicas(self, *numbers):
        wanted = self.output.count("running at") + len(numbers)
        for number in numbers:
            self.replicas[number] = self.spawn(
                TOOLWHARF, "serve", "--port", str(self.ports[number])
            )

        def have_started():
            assert all(self.replicas[number].poll() is None for number in numbers), self.output
            return self.output.count("running at") == wanted

        eventually(have_started, 4 * WAIT_SECONDS)

    def at(self, number, path):
        """Past nginx."""
        return f"http://127.0.0.1:{self.ports[number]}{PREFIX}{path}"

    def metric(self, name):
        """Of each replica."""
        headers = {"Authorization": f"Bearer {self.admin_key}"}
        pages = [self.http.get(self.at(n, "/metrics"), headers=headers).text for n in (0, 1)]
        return [
            sum(map(float, re.findall(rf"^{name}\S* (\S+)$", page, re.MULTILINE))) for page in pages
        ]

    def __exit__(self, *exc_info):
        with self.stack:
            for replica in filter(None, self.replicas):
                replica.send_signal(signal.SIGINT)
            super().__exit__()
            for replica in filter(None, self.replicas):
                replica.wait(WAIT_SECONDS)


def pinned(portal, agent, number):
    """Have the agent talk to that replica alone."""
    agent.url = portal.at(number, "/mcp?meta=false")
    return agent
