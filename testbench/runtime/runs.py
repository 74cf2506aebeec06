"""Runs: work that a page starts and then watches, such as a call, a check or a Playground turn.

A run does its work on the event loop, and request threads read its state.
"""

import asyncio
import logging
import threading
import time
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from secrets import token_hex

from mcp_types import METHOD_NOT_FOUND

from gateway.callpath.records import CallRecord
from registry.lib import jsontext, limits
from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject
from registry.protocol import EVERY_CAPABILITY, RpcError
from registry.protocol.failures import UpstreamFailure
from registry.protocol.questions import PendingQuestions
from registry.protocol.tasks import TaskState
from registry.secrets.redaction import Redactor
from registry.sources.base import Peer, ScriptCall
from testbench.calls.calling import CompletedCall
from testbench.calls.questions import ELICITATION, SAMPLING, Question
from testbench.console.transcript import Step
from testbench.fuzzing.findings import Finding
from testbench.json_values import as_plain_text
from testbench.playground.agent.turns import Turn
from testbench.refusals import INTERNAL_ERROR_MESSAGE, Refused
from testbench.suites.reports import Result

logger = logging.getLogger(__name__)

# This bounds the console. A call has a time-out of its own, which the margin lets come first.
MAX_SECONDS = limits.MAX_CALL_SECONDS + 5
MAX_RUNNING_PER_USER = 20
MAX_ENDED_PER_USER = 50
MAX_LOG_MESSAGES = 200
# For all users' results together. History still has the calls that are dropped here.
MAX_KEPT_BYTES = 128 * limits.MIB


class Run:
    """The state of one piece of work, as its page shows it."""

    def __init__(
        self, owner: str, title: str, server_query: Mapping[str, str], secrets: frozenset[str]
    ) -> None:
        self.id = uuid.uuid4()
        # The ID of the caller who started it.
        self.owner = owner
        # Names its tab, route or server, for the links in its result.
        self.server_query = server_query
        self.redactor = Redactor(secrets)
        self.title = self.redactor.for_pages(title)
        self.timeout_seconds: float = MAX_SECONDS
        # For a replay, the recorded call that it repeats.
        self.original_call_id: uuid.UUID | None = None
        # For a turn, the conversation that it is in, and how many turns came before it.
        self.conversation_id: int | None = None
        self.turn_number = 0

        # What the server sends in mid-call.
        self.progress: JsonObject = {}
        self.log_messages: deque[JsonObject] = deque(maxlen=MAX_LOG_MESSAGES)
        self.questions = PendingQuestions[Question](on_change=self.note_change)
        # The tool's name and the request's URL, for each call that waits for an approval.
        self.awaited_approvals: list[tuple[str, str]] = []
        # The last state of each task that its calls have become, by the server's ID for it.
        self.tasks: dict[str, TaskState] = {}
        self.script_calls: list[ScriptCall] = []

        # The work fills one of these: a call, the console, a check or the Playground.
        self.call: CompletedCall | None = None
        self.steps: list[Step] = []
        self.results: list[Result] = []
        self.turn: Turn | None = None
        # Beside the results of a fuzz run.
        self.findings: list[Finding] = []

        self.failure = ""
        self.is_cancelled = False
        self.has_ended = False
        self.duration_ms = 0.0
        # The bytes of output that it holds.
        self.size = 0
        # Rises with each change, so that a page can wait for the next.
        self.version = 0
        self._changed = threading.Condition()

    @property
    def peer(self) -> Peer:
        """The client that a server meets. It shows notifications and questions to the user."""
        return Peer(
            owner=self.owner,
            capabilities=EVERY_CAPABILITY,
            log_level="debug",
            notify=self._on_notification,
            ask=self.ask,
            name="Test Bench",
            awaiting_approval=self._awaiting_approval,
            on_task=self._on_task,
            on_script_call=self._on_script_call,
        )

    def note_change(self) -> None:
        """Wake the requests that wait for this run to change."""
        with self._changed:
            self.version += 1
            self._changed.notify_all()

    def wait(self, until: Callable[[], object], seconds: float) -> None:
        """Block a request thread until the condition holds, the run ends, or the time is up."""
        with self._changed:
            self._changed.wait_for(lambda: self.has_ended or until(), seconds)

    async def ask(self, method: str, params: JsonObject) -> JsonObject:
        """Answer a server's request. Elicitation and sampling go to the user."""
        if method == "ping":
            return {}
        if method == "roots/list":
            return {"roots": []}
        if method not in (ELICITATION, SAMPLING):
            raise RpcError(METHOD_NOT_FOUND, f"The bench cannot answer {method}")
        return await self.ask_user(method, params)

    async def ask_user(self, method: str, params: JsonObject) -> JsonObject:
        """Show a question on the run's page, and wait for the answer."""
        question = Question(token_hex(8), method, self.redactor.for_pages(params))
        return await self.questions.ask(question)

    @contextmanager
    def _awaiting_approval(self, tool_name: str, url: str) -> Iterator[None]:
        self.awaited_approvals.append((tool_name, url))
        self.note_change()
        try:
            yield
        finally:
            self.awaited_approvals.remove((tool_name, url))
            self.progress = {}
            self.note_change()

    def _on_task(self, state: TaskState) -> None:
        state = state._replace(message=self.redactor.for_pages(state.message)[:500])
        if self.tasks.get(state.id) != state:
            # A new dictionary, since a request thread may be reading the last.
            self.tasks = self.tasks | {state.id: state}
            self.note_change()

    def _on_script_call(self, call: ScriptCall) -> None:
        if call not in self.script_calls:
            self.script_calls.append(call)
        self.note_change()

    def _on_notification(self, method: str, params: JsonObject) -> None:
        if method == "notifications/progress":
            self.progress = self.redactor.for_pages(params)
        elif method == "notifications/message":
            text = as_plain_text(self.redactor.for_pages(params.get("data")))
            self.log_messages.append({"level": str(params.get("level"))[:20], "text": text[:2000]})
        self.note_change()


Work = Callable[[Run], Awaitable[None]]


class Runs:
    """All users' runs. It belongs to the event loop, but any thread may find a run."""

    def __init__(self) -> None:
        # Oldest first.
        self._runs: dict[uuid.UUID, Run] = {}
        # Of those that have not ended.
        self._tasks: dict[Run, asyncio.Task[None]] = {}
        self._background = BackgroundTasks()

    @property
    def busy_owners(self) -> set[str]:
        """The callers who have a run that has not ended."""
        return {run.owner for run in list(self._tasks)}

    def find(self, owner: str, run_id: uuid.UUID) -> Run | None:
        run = self._runs.get(run_id)
        return run if run and run.owner == owner else None

    def find_call_record(self, owner: str, call_id: uuid.UUID) -> CallRecord | None:
        """Find the whole record of a call that one of the owner's runs made."""
        for run in list(self._runs.values()):
            record = run.call.record if run.call else None
            if run.owner == owner and record and record.id == call_id:
                return record
        return None

    async def start(self, run: Run, work: Work) -> None:
        running = [other for other in self._tasks if other.owner == run.owner]
        if len(running) >= MAX_RUNNING_PER_USER:
            raise Refused(f"You have {MAX_RUNNING_PER_USER} calls running, which is the limit.")
        self._runs[run.id] = run
        self._tasks[run] = self._background.start(self._execute(run, work))

    async def cancel(self, run: Run) -> None:
        """Cancel the run, and wait until it has ended."""
        if task := self._tasks.get(run):
            task.cancel()
            await asyncio.wait([task])

    def cancel_all_of(self, owner: str) -> None:
        for run, task in self._tasks.items():
            if run.owner == owner:
                task.cancel()

    async def answer(self, run: Run, question: Question, action: str, content: JsonObject) -> None:
        """Deliver the user's answer. This is async so that it happens on the event loop."""
        run.questions.answer(question.id, question.answer_for(action, content))

    async def forget(self, run: Run) -> None:
        """Drop a run that has ended. This is async so that it happens on the event loop."""
        self._runs.pop(run.id, None)

    async def close(self) -> None:
        await self._background.cancel()

    async def _execute(self, run: Run, work: Work) -> None:
        started = time.perf_counter()
        try:
            async with asyncio.timeout(run.timeout_seconds):
                await work(run)
        except TimeoutError:
            minutes = run.timeout_seconds / 60
            run.failure = f"It was stopped after the limit of {minutes:.0f} minutes."
        except asyncio.CancelledError:
            run.is_cancelled = True
            raise
        except (Refused, RpcError) as error:
            run.failure = run.redactor.for_pages(str(error))
        except UpstreamFailure as failure:
            run.failure = run.redactor.text(f"The server failed: {failure}.")
        except Exception:
            logger.exception("A run of the bench failed unexpectedly")
            run.failure = INTERNAL_ERROR_MESSAGE
        finally:
            run.duration_ms = (time.perf_counter() - started) * 1000
            if run.call:
                run.size += len(jsontext.encode(run.call.response))
            run.has_ended = True
            del self._tasks[run]
            self._forget_oldest(run)
            run.note_change()

    def _forget_oldest(self, newest: Run) -> None:
        """Drop ended runs, oldest first, until the limits on their number and size are kept."""
        ended = [run for run in self._runs.values() if run.has_ended and run is not newest]
        of_same_owner = [run for run in ended if run.owner == newest.owner]
        surplus = of_same_owner[:-MAX_ENDED_PER_USER]
        total_size = sum(run.size for run in self._runs.values())
        for run in ended:
            if total_size > MAX_KEPT_BYTES or run in surplus:
                del self._runs[run.id]
                total_size -= run.size
