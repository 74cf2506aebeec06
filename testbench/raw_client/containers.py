"""Running an MCP server from a Docker image, over stdio."""

import asyncio
import secrets
from asyncio.subprocess import DEVNULL
from collections.abc import Mapping, Sequence

from registry.outbound.stdio_policy import StdioPolicy
from testbench.raw_client.channels import StdioChannel

# A Docker daemon that hangs must not keep the check from ending.
REMOVE_SECONDS = 10


class ContainerChannel(StdioChannel):
    """Runs `docker run` with `env`, of which the container gets the names in `passed_on`."""

    def __init__(
        self,
        image: str,
        command: Sequence[str],
        env: Mapping[str, str],
        passed_on: Sequence[str],
        policy: StdioPolicy,
    ) -> None:
        self._container = f"toolwharf-{secrets.token_hex(6)}"
        self._env = env
        options = ["-i", "--rm", f"--name={self._container}"]
        for name in passed_on:
            options += ["-e", name]
        super().__init__(["docker", "run", *options, image, *command], env, policy)

    async def close(self) -> None:
        await super().close()
        # Killing the docker command does not end its container.
        if self._transport.process.was_killed:
            await self._remove_container()

    async def _remove_container(self) -> None:
        command = ["docker", "rm", "-f", self._container]
        remover = await asyncio.create_subprocess_exec(
            *command, env=self._env, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL
        )
        try:
            await asyncio.wait_for(remover.wait(), REMOVE_SECONDS)
        except TimeoutError:
            remover.kill()
