"""Running the portal in production mode, with every service started here. See scripts/stack."""

import argparse
import os
import shlex
import signal
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from portal.config.storage import data_dir, prepare_data_dir
from registry.lib.environment import StartError, read_secret
from scripts import services

TOOLWHARF = [sys.executable, "-m", "portal"]
# A job that is cut short goes back to the queue, so the worker is not given long.
WORKER_STOP_SECONDS = 2


def services_dir(data: Path) -> Path:
    """Find the folder in which PostgreSQL and Redis keep their files."""
    if not services.IS_ROOT:
        return data / "stack"
    # PostgreSQL runs as `nobody`, who cannot enter root's data folder.
    pointer = data / "stack-location"
    if not pointer.exists():
        pointer.write_text(f"/var/lib/toolwharf/stack-{uuid.uuid4().hex[:12]}")
    return Path(pointer.read_text())


@contextmanager
def worker(env: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    command = [*TOOLWHARF, "worker", "--beat"]
    process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, start_new_session=True)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(WORKER_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()


def write_env_file(path: Path, settings: dict[str, str]) -> None:
    path.touch(mode=0o600)
    lines = [f"export {name}={shlex.quote(value)}\n" for name, value in settings.items()]
    path.write_text("".join(lines))


def environment_with(settings: dict[str, str]) -> dict[str, str]:
    """Add the settings to this process's environment, in place of any NAME or NAME_FILE there."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name.removesuffix("_FILE") not in settings
    }
    return inherited | settings


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "scripts/stack",
        description="Run the portal on PostgreSQL, Redis and a worker, all started here.",
        epilog="Other options, such as --demo and --port, go to toolwharf serve.",
        allow_abbrev=False,
    )
    parser.add_argument("--restore", metavar="FILE", help="first restore this backup")
    options, serve_arguments = parser.parse_known_args(arguments)
    # Until the server runs, either signal unwinds the stack below.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    data = data_dir(os.environ)
    secret_key = prepare_data_dir(data, read_secret(os.environ, "PORTAL_SECRET_KEY"))
    folder = services_dir(data)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        settings = {
            "DATABASE_URL": stack.enter_context(services.postgresql(folder / "postgresql")),
            "REDIS_URL": stack.enter_context(services.redis_server(folder / "redis")),
            "PORTAL_SECRET_KEY": secret_key,
        }
        write_env_file(data / "stack.env", settings)
        stack.callback((data / "stack.env").unlink, missing_ok=True)
        print(
            f"To run other toolwharf commands on this stack: . {shlex.quote(str(data))}/stack.env",
            flush=True,
        )
        env = environment_with(settings)
        if options.restore:
            exit_code = subprocess.call([*TOOLWHARF, "restore", options.restore], env=env)
            if exit_code != 0:
                return 1
        celery = stack.enter_context(worker(env))
        command = [*TOOLWHARF, "serve", *serve_arguments]
        server = subprocess.Popen(command, env=env, start_new_session=True)

        def forward_signal(signum: int, frame: object) -> None:
            server.send_signal(signum)
            celery.terminate()

        for signum in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signum, forward_signal)
        signal.signal(signal.SIGHUP, lambda _, frame: forward_signal(signal.SIGINT, frame))
        return server.wait()


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except (StartError, services.Unavailable) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
