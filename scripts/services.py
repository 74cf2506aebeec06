"""PostgreSQL, Redis, nginx and Node from conda-forge, for scripts/stack and the tests."""

import asyncio
import fcntl
import hashlib
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs
import psycopg
import redis

# A cluster opens only with the major version that made it.
DATABASES = ("postgresql=18", "pgvector>=0.8", "redis-server=8")
NGINX = ("nginx>=1.28",)
NODE = ("nodejs=22",)
# Enough for PostgreSQL to recover from a crash on a slow disk.
START_SECONDS = 60

IS_ROOT = os.geteuid() == 0


class Unavailable(Exception):
    """A service could not be installed or started."""


def cache_dir() -> Path:
    # PostgreSQL refuses root and runs as `nobody`, who cannot enter root's home.
    return Path("/var/cache/toolwharf") if IS_ROOT else platformdirs.user_cache_path("toolwharf")


def installed(name: str, identity: object, install: Callable[[Path], object]) -> Path:
    """Return a cache folder that install() fills once, even if several processes ask together."""
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:8]
    folder = cache_dir() / f"{name}-{digest}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            install(folder)
            (folder / "complete").touch()
    return folder


def programs(specs: tuple[str, ...]) -> Path:
    """Install these packages, unless they are cached, and return their bin folder."""
    # Imported here, since it is optional: only the extras `stack` and `dev` have it.
    import rattler

    async def install(prefix: Path) -> None:
        print(f"Fetching {', '.join(specs)} from conda-forge", file=sys.stderr)
        virtual = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=virtual)
        await rattler.install(records, prefix, show_progress=False)

    def install_now(prefix: Path) -> None:
        # In a thread, since this one may have an event loop, as it does under Playwright.
        with ThreadPoolExecutor() as pool:
            pool.submit(asyncio.run, install(prefix)).result()

    try:
        return installed("conda", specs, install_now) / "bin"
    except Exception as error:
        raise Unavailable(f"{', '.join(specs)} could not be installed: {error}") from error


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def running(
    command: list[Any], log: Path, probe: Callable[[], object], stop_signal: int, **options: Any
) -> Iterator[None]:
    """Run a service while the block runs. It is ready once `probe` no longer raises an error."""
    name = Path(command[0]).name
    with open(log, "w") as output:
        # In a session of its own, so that Ctrl-C does not stop it before its clients.
        process = subprocess.Popen(
            command, stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _succeeds(probe):
            if process.poll() is not None or time.monotonic() > deadline:
                raise Unavailable(f"{name} did not start: {log.read_text()[-2000:].strip()}")
            time.sleep(0.05)
        yield
    finally:
        process.send_signal(stop_signal)
        process.wait()


def _succeeds(probe: Callable[[], object]) -> bool:
    try:
        probe()
    except (psycopg.OperationalError, redis.RedisError):
        return False
    return True


def _create_cluster(
    bin_dir: Path, cluster: Path, password_file: Path, options: dict[str, Any]
) -> None:
    command = [
        f"{bin_dir}/initdb",
        str(cluster),
        f"--pwfile={password_file}",
        "--no-sync",
        "--username=toolwharf",
        "--auth=scram-sha-256",
        "--encoding=UTF8",
        "--no-locale",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if result.returncode:
        raise Unavailable(f"initdb failed: {result.stderr.strip()}")


@contextmanager
def postgresql(folder: Path, port: int = 0) -> Iterator[str]:
    """Run PostgreSQL on the folder's files, and yield the URL of the database `toolwharf`."""
    bin_dir = programs(DATABASES)
    cluster = folder / "cluster"
    password_file = folder / "password"
    folder.mkdir(mode=0o700, exist_ok=True)
    if not password_file.exists():
        password_file.write_text(secrets.token_hex(16))
    options: dict[str, Any] = {"cwd": folder}
    if IS_ROOT:
        nobody = pwd.getpwnam("nobody")
        options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        for path in (folder, password_file):
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
    if not (cluster / "PG_VERSION").exists():
        _create_cluster(bin_dir, cluster, password_file, options)
    port = port or free_port()
    server = f"postgresql://toolwharf:{password_file.read_text()}@127.0.0.1:{port}"
    # With no Unix socket, and with enough connections for several portals.
    flags = ["-h", "127.0.0.1", "-p", str(port), "-k", "", "-N", "300"]
    command = [bin_dir / "postgres", "-D", cluster, *flags]

    def connect() -> None:
        psycopg.connect(f"{server}/postgres").close()

    with running(command, folder / "log", connect, signal.SIGINT, **options):
        with psycopg.connect(f"{server}/postgres", autocommit=True) as admin:
            if not admin.execute("SELECT FROM pg_database WHERE datname = 'toolwharf'").rowcount:
                admin.execute("CREATE DATABASE toolwharf")
        with psycopg.connect(f"{server}/toolwharf") as database:
            database.execute("CREATE EXTENSION IF NOT EXISTS vector")
        yield f"{server}/toolwharf"


@contextmanager
def redis_server(folder: Path, port: int = 0, password: str = "") -> Iterator[str]:
    """Run Redis, and yield its URL. It saves nothing: the portal's state is in the database."""
    folder.mkdir(mode=0o700, exist_ok=True)
    port = port or free_port()
    password = password or secrets.token_hex(16)
    config = folder / "redis.conf"
    config.write_text(f'bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave ""\n')
    url = f"redis://:{password}@127.0.0.1:{port}/0"
    command = [programs(DATABASES) / "redis-server", config]
    ping = redis.Redis.from_url(url).ping
    with running(command, folder / "log", ping, signal.SIGTERM, cwd=folder):
        yield url
