"""Client era, by upstream era, by upstream transport, with the SDK on both sides."""

import secrets
from itertools import product

import anyio
import pytest
from mcp_types import ElicitResult

from tests.support.agents import REVISIONS
from tests.support.commands import forked
from tests.support.processes import listening, reserved_port
from tests.support.sdk import sdk_client

pytestmark = [pytest.mark.once, pytest.mark.slow]

ERAS, TRANSPORTS = ("legacy", "modern"), ("streamable-http", "sse", "stdio")


@pytest.fixture(scope="module")
def bundles(shared_portal):
    command, port = forked("tests.servers.sdk_server"), reserved_port()
    places = {
        "streamable-http": {"url": f"http://127.0.0.1:{port}/mcp"},
        "sse": {"url": f"http://127.0.0.1:{port}/sse"},
        "stdio": {"command": command},
    }
    with listening([*command, str(port)], port):
        for era, transport in product(ERAS, TRANSPORTS):
            fields = {"kind": "mcp", "era": era, "transport": transport, **places[transport]}
            shared_portal.add_bundle(f"{era}-{transport}", **fields)
        yield
        shared_portal.empty()


async def answer_with_the_topic(context, params):
    return ElicitResult(action="accept", content={"word": params.message.upper()})


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("upstream_era", ERAS)
@pytest.mark.parametrize(
    ("client_era", "root"), [("legacy", "/mcp"), ("modern", "/mcp"), ("legacy", "/sse")]
)
async def test_calls_progress_cancellation_and_questions(
    shared_portal, bundles, client_era, root, upstream_era, transport
):
    path = f"{root}/bundles/{upstream_era}-{transport}"
    async with sdk_client(
        shared_portal, path, client_era, elicitation_callback=answer_with_the_topic
    ) as client:

        async def say(tool, on_progress=None, **arguments):
            result = await client.call_tool(tool, arguments, progress_callback=on_progress)
            assert not result.is_error, result
            return result.content[0].text

        assert await say("add", a=40, b=2) == "42"

        # Each question must come back to its own call, though they overlap.
        answers = {}

        async def ask(topic):
            answers[topic] = await say("ask", topic=topic)

        async with anyio.create_task_group() as group:
            for topic in ("tea", "rain", "boats"):
                group.start_soon(ask, topic)
        assert answers == {
            t: f"{t}: {t.upper()} in {REVISIONS[upstream_era]}" for t in ("tea", "rain", "boats")
        }

        # The tool never ends by itself, so its progress came before any result.
        name, progress = secrets.token_hex(4), []
        with anyio.CancelScope() as scope:

            async def cancel_on_progress(*values):
                progress.append(values)
                scope.cancel()

            await say("hold", cancel_on_progress, name=name)
        assert progress == [(1, 2, name)]
        assert await say("wait_for", event=f"cancelled {name}")
