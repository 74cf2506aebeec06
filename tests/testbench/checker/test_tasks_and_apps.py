"""The checker's rules for tasks and apps, each against a server that breaks only it."""

import re

import pytest

from testbench.checker.check import check
from testbench.checker.grading import Options
from tests.servers.apps import offer_app
from tests.servers.tasks import TaskServer
from tests.testbench.checker.task_faults import APP_FAULTS, TASK_FAULTS

STEPS = ("Tool call", "Tasks", "Apps")


async def graded(server, **options):
    """The broken rules, and the results of the steps that these tests are about."""
    results = []
    await check(server, Options(**options), results.append)
    steps = {result.name: result for result in results if result.name in STEPS}
    details = "\n".join(result.detail for result in steps.values())
    return set(re.findall(r"^\[\w+ ([\w-]+)\]", details, re.MULTILINE)), steps


async def test_sound_tasks_pass(task_server, over_http):
    task_server.on_start = lambda task: task.ask()
    broken, steps = await graded(over_http(task_server.url), tool="job", is_strict=True)
    assert (broken, steps["Tasks"].status) == (set(), "pass")
    assert steps["Tool call"].detail == "job gave 1 block, as a task"
    assert task_server.started().answers[0]["action"] == "decline"


@pytest.mark.parametrize(("rule", "era", "spoil"), TASK_FAULTS)
async def test_it_names_the_rule_that_a_task_breaks(over_http, rule, era, spoil):
    with TaskServer(era) as server:
        server.on_start = lambda task: task.finish()
        spoil(server)
        assert (await graded(over_http(server.url), tool="job"))[0] == {rule}


@pytest.mark.parametrize(("rule", "spoil"), [(None, lambda server, page: None), *APP_FAULTS])
async def test_it_reads_each_apps_page(new_upstream, over_http, rule, spoil):
    server = new_upstream("legacy")
    spoil(server, offer_app(server))
    broken, steps = await graded(over_http(server.url))
    assert (broken, steps["Apps"].status) == (({rule}, "fail") if rule else (set(), "pass"))


async def test_a_server_with_neither_has_no_such_steps(new_upstream, over_http):
    assert list((await graded(over_http(new_upstream("legacy").url)))[1]) == ["Tool call"]
