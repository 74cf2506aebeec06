"""Work that a page starts and then watches. It runs on the loop, and request threads read it."""

import asyncio
import logging
import threading
import time
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from secrets import token_hex

from mcp_types import METHOD_NOT_FOUND

from registry.lib import jsontext, limits
from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject
from registry.protocol import EVERY_CAPABILITY, RpcError
from registry.protocol.failures import UpstreamFailure
from registry.protocol.questions import PendingQuestions
from registry.secrets.redaction import Redactor
from registry.sources.base import Peer
from testbench.calls.calling import Answer
from testbench.calls.questions import ELICITATION, SAMPLING, Question
from testbench.console.transcript import Step
from testbench.playground.agent.turns import Turn
from testbench.refusals import Refused
from testbench.suites.reports import Result

logger = logging.getLogger(__name__)

# For the console. A call has its own clock, which gets to ring first.
MAX_SECONDS = limits.MAX_CALL_SECONDS + 5
MAX_RUNNING = 20
MAX_KEPT = 50
MAX_NOTICES = 200
# Of all users' results together. History has what is dropped here.
KEPT_BYTES = 128 * limits.MIB


class Run:
    def __init__(
        self, owner: str, title: str, place: Mapping[str, str], secrets: frozenset[str]
    ) -> None:
        self.id = uuid.uuid4()
        self.owner = owner
        # The query that names its server, for the links in its result.
        self.place = place
        self.redactor = Redactor(secrets)
        self.title = self.redactor.known(title)
        self.progress: JsonObject = {}
        self.notices: deque[JsonObject] = deque(maxlen=MAX_NOTICES)
        self.questions = PendingQuestions[Question](on_change=self.note_change)
        self.seconds: float = MAX_SECONDS
        # A call has an answer, the console steps, a check results, and a chat a turn.
        self.turn: Turn | None = None
        self.results: list[Result] = []
        self.answer: Answer | None = None
        self.steps: list[Step] = []
        # The call that it repeats.
        self.replays: uuid.UUID | None = None
        self.failure = ""
        self.is_cancelled = False
        self.has_ended = False
        self.duration_ms = 0.0
        self.size = 0
        self.version = 0
        self._changed = threading.Condition()

    @property
    def peer(self) -> Peer:
        return Peer(
            owner=self.owner,
            capabilities=EVERY_CAPABILITY,
            log_level="debug",
            notify=self._notify,
            ask=self.ask,
        )

    def note_change(self) -> None:
        with self._changed:
            self.version += 1
            self._changed.notify_all()

    def wait(self, until: Callable[[], object], seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.has_ended or until(), seconds)

    async def ask(self, method: str, params: JsonObject) -> JsonObject:
        if method in ("roots/list", "ping"):
            return {"roots": []} if method == "roots/list" else {}
        if method not in (ELICITATION, SAMPLING):
            raise RpcError(METHOD_NOT_FOUND, f"The bench cannot answer {method}")
        return await self.put(method, params)

    async def put(self, method: str, params: JsonObject) -> JsonObject:
        """Puts a question to the user, and waits for the answer."""
        question = Question(token_hex(8), method, self.redactor.known(params))
        return await self.questions.ask(question)

    def _notify(self, method: str, params: JsonObject) -> None:
        if method == "notifications/progress":
            self.progress = self.redactor.known(params)
        elif method == "notifications/message":
            data = self.redactor.known(params.get("data"))
            text = data if isinstance(data, str) else jsontext.to_text(data)
            self.notices.append({"level": str(params.get("level"))[:20], "text": text[:2000]})
        self.note_change()


Work = Callable[[Run], Awaitable[None]]


class Runs:
    """Belongs to the loop, but any thread may find a run."""

    def __init__(self) -> None:
        self._runs: dict[uuid.UUID, Run] = {}
        self._tasks: dict[Run, asyncio.Task[None]] = {}
        self._background = BackgroundTasks()

    def find(self, owner: str, run_id: uuid.UUID) -> Run | None:
        run = self._runs.get(run_id)
        return run if run and run.owner == owner else None

    def find_by_call(self, owner: str, call_id: uuid.UUID) -> Run | None:
        for run in list(self._runs.values()):
            call = run.answer.call if run.answer and run.owner == owner else None
            if call and call.id == call_id:
                return run
        return None

    async def start(self, run: Run, work: Work) -> None:
        if sum(other.owner == run.owner for other in self._tasks) >= MAX_RUNNING:
            raise Refused(f"You have {MAX_RUNNING} calls running, which is the limit.")
        self._runs[run.id] = run
        self._tasks[run] = self._background.start(self._run(run, work))

    async def cancel(self, run: Run) -> None:
        if task := self._tasks.get(run):
            task.cancel()
            await asyncio.wait([task])

    def cancel_those_of(self, owner: str) -> None:
        for run, task in self._tasks.items():
            if run.owner == owner:
                task.cancel()

    @property
    def busy_owners(self) -> set[str]:
        return {run.owner for run in list(self._tasks)}

    async def answer(self, run: Run, question: Question, action: str, content: JsonObject) -> None:
        run.questions.answer(question.id, question.answer_for(action, content))

    async def close(self) -> None:
        await self._background.cancel()

    async def _run(self, run: Run, work: Work) -> None:
        started = time.perf_counter()
        try:
            async with asyncio.timeout(run.seconds):
                await work(run)
        except TimeoutError:
            run.failure = f"It was stopped after the limit of {run.seconds / 60:.0f} minutes."
        except asyncio.CancelledError:
            run.is_cancelled = True
            raise
        except (Refused, RpcError) as error:
            run.failure = run.redactor.known(str(error))
        except UpstreamFailure as failure:
            run.failure = run.redactor.text(f"The server failed: {failure}.")
        except Exception:
            logger.exception("A run of the bench failed unexpectedly")
            run.failure = "The portal hit an internal error. Its log has the details."
        finally:
            run.duration_ms = (time.perf_counter() - started) * 1000
            run.size += len(jsontext.encode(run.answer.response)) if run.answer else 0
            run.has_ended = True
            del self._tasks[run]
            self._forget_oldest(run)
            run.note_change()

    def _forget_oldest(self, newest: Run) -> None:
        ended = [run for run in self._runs.values() if run.has_ended and run is not newest]
        own = [run for run in ended if run.owner == newest.owner]
        surplus = own[:-MAX_KEPT]
        size = sum(run.size for run in self._runs.values())
        for run in ended:
            if size > KEPT_BYTES or run in surplus:
                size -= self._runs.pop(run.id).size
