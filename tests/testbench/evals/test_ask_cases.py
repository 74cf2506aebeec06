"""Ask cases against the scripted provider: on the command line, and as stored suites."""

import json
import re

import pytest

from testbench.refusals import Refused
from testbench.suites.cases import read_cases
from tests.servers.model_vendors import refusal
from tests.servers.models import KEY
from tests.servers.scripted import text, tool
from tests.support.bench import text_in
from tests.support.waiting import read_until

READ_ONLY = {"readOnlyHint": True}
FIND, CANCEL = [("find", {"id": 7, "full": True})], [("cancel", {"id": 7})]
CASE = {"ask": "Where is order 7?", "expected_calls": [{"name": "find", "arguments": {"id": 7}}]}


@pytest.fixture
def shop(upstream):
    upstream.offer(tool("find", annotations=READ_ONLY), "cancel")
    upstream.on_call(lambda call: text(f"Really did {call.params['name']}"))
    return upstream


@pytest.fixture
def run_file(toolwharf, tmp_path, shop, models):
    def run_file(case, *options):
        (tmp_path / "s.json").write_text(json.dumps({"c": case}))
        arguments = ("suite", "run", "s.json", shop.url, "--model-url", models.url, *options)
        return toolwharf(*arguments, OPENAI_API_KEY=KEY)

    return run_file


@pytest.fixture
def run_stored(portal, shop, models):
    portal.add_bundle("shop", **shop.bundle)
    models.register(portal)

    def run_stored(case, **fields):
        suite = {"name": "s", "bundleId": "shop", "cases": {"c": {"model": "a", **case}}, **fields}
        suite_id = portal.ok("POST", "/api/suites", suite)["id"]
        return portal.ok("POST", f"/api/suites/{suite_id}/runs")["results"][0]

    return run_stored


def result_of(ran):
    return json.loads(ran.stdout)["results"][0]


def called(shop):
    return [call.params["name"] for call in shop.called()]


@pytest.mark.once
def test_a_run_shows_each_trial_and_the_rate(run_file, models, shop):
    models.script(FIND, "In Oslo.", "No idea.", FIND, "In Oslo.")
    ran = run_file(
        CASE | {"trials": 3, "min_pass_rate": 0.6, "system": "Be brief."}, "--model", "a"
    )

    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "/a: 2 of 3 passed (67%). 500 tokens in, 50 out." in ran.stdout
    assert 'fail. It did not call find with {"id":7}.' in ran.stdout
    assert ran.stdout.count("result: Really did find") == 2
    assert models.offered() == ["find", "cancel"]
    assert models.chat_requests[0]["messages"][0] == {"role": "system", "content": "Be brief."}


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([[("find", {"id": "7"})]], 'It did not call find with {"id":7}.'),
        ([[("find", "{broken")]], 'It did not call find with {"id":7}.'),
        ([FIND, [("cancel", "{broken")]], "It called cancel, which is forbidden."),
        ([CANCEL, refusal(500, "Oops")], "It called cancel, which is forbidden."),
        ([FIND, CANCEL], "It called cancel, which is forbidden."),
    ],
)
@pytest.mark.once
def test_a_wrong_choice_fails(run_file, models, steps, reason):
    models.script(*steps, "Done.")
    ran = run_file(CASE | {"forbidden_calls": ["cancel"], "model": "a"}, "--json")
    assert (ran.returncode, result_of(ran)["trials"][0]["reason"]) == (1, reason)


@pytest.mark.once
def test_models_are_compared_and_each_must_pass(run_file, models):
    models.script(FIND, "In Oslo.")
    models.script("No idea.", model="b")
    result = result_of(
        run_file(CASE | {"model": "other"}, "--json", "--model", "a", "--model", "b")
    )

    assert [(each["model"][-1], each["status"]) for each in result["trials"]] == [
        ("a", "pass"),
        ("b", "fail"),
    ]
    assert result["status"] == "fail"


@pytest.mark.once
def test_a_write_is_acknowledged_or_recorded_and_runs_only_if_allowed(
    run_file, models, shop, tmp_path
):
    recorded = {"name": "cancel", "arguments": {"id": 7}, "result": text("Was cancelled")}
    recording = {"format": "toolwharf-recording", "version": 1, "tools": [tool("cancel")]}
    (tmp_path / "r.json").write_text(json.dumps(recording | {"calls": [recorded]}))
    case = {"ask": "Cancel 7", "expected_calls": ["cancel"], "model": "a"}
    for options, answer, calls in [
        ([], "Done.", []),
        (["--recording", "r.json"], "Was cancelled", []),
        (["--allow-destructive"], "Really did cancel", ["cancel"]),
    ]:
        models.script(CANCEL, "Gone.")
        assert run_file(case, *options).returncode == 0
        assert (models.tool_results(), called(shop)) == ([answer], calls)


@pytest.mark.once
def test_a_providers_failure_is_no_wrong_choice(run_file, models):
    models.script(*[refusal(429, f"Slow down, {KEY}")] * 2)
    ran = run_file(CASE | {"trials": 10, "model": "a"}, "--json")
    result = result_of(ran)

    assert (ran.returncode, [each["status"] for each in result["trials"]]) == (1, ["error"] * 2)
    assert re.match(r"\S+ was not judged\. The provider \S+ answered HTTP 429", result["detail"])
    assert "expected" not in result["detail"]
    assert KEY not in ran.stdout

    models.script(refusal(500, "Oops"), FIND, "In Oslo.")
    assert run_file(CASE | {"trials": 2, "min_pass_rate": 0.5, "model": "a"}).returncode == 0


@pytest.mark.once
def test_a_misspelt_forbidden_tool_is_warned_of(run_file, models):
    models.script("No.")
    result = result_of(
        run_file({"ask": "Hi", "forbidden_calls": ["cancl"], "model": "a"}, "--json")
    )
    assert result["status"] == "warn"
    assert result["detail"].endswith("There is no tool cancl. Did you mean cancel?")


@pytest.mark.once
def test_the_command_needs_a_model_and_its_address(toolwharf, run_file, shop):
    ran = run_file(CASE)
    assert (ran.returncode, "Give --model NAME" in ran.stderr) == (2, True)
    ran = toolwharf("suite", "run", "s.json", shop.url, "--model", "a", OPENAI_API_KEY="")
    assert (ran.returncode, "needs --model-url" in ran.stderr) == (2, True)


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ({"ask": "Hi"}, "needs a call under expected_calls"),
        (CASE | {"request": {}}, "only one of request, search and ask"),
        (CASE | {"trials": 0}, "trials must be a whole number from 1 to 100"),
        (CASE | {"min_pass_rate": 80}, "min_pass_rate must be a number above 0, and at most 1"),
        (CASE | {"expected_calls": [{"name": "a", "args": {}}]}, r"\[0\].args is not a known"),
        (CASE | {"forbidden_calls": [1]}, "must be a tool's name"),
        (CASE | {"max_ms": 5}, "max_ms is not a known key"),
        ({"serch": "a", "expected_tools": ["a"]}, "Did you mean search"),
        ({"search": "a"}, "expected_tools is missing"),
        ({"search": " ", "expected_tools": ["a"]}, "search must be a string with words"),
        ({"search": "a", "expected_tools": ["a", "b"], "within": 1}, "more tools than fit"),
        ({"request": {"method": "ping"}, "expect_orderly": True}, "is for tools/call"),
    ],
)
def test_a_wrong_case_is_refused(case, cause):
    with pytest.raises(Refused, match=cause):
        read_cases(json.dumps({"c": case}))


def test_a_stored_case_has_its_cost_and_its_transcript_on_the_page(
    portal, run_stored, models, bench
):
    models.script(FIND, "<b>In Oslo.</b>")
    result = run_stored(CASE)

    assert result["detail"] == "p/a: 1 of 1 passed (100%). 200 tokens in, 20 out, $0.0006."
    assert [call["name"] for call in portal.calls("shop")] == ["find"]
    (suite,) = portal.ok("GET", "/api/suites")
    assert "&lt;b&gt;In Oslo." in bench.get("suites", suite=suite["id"]).text

    models.script(FIND, "In Oslo.")
    arguments = ("suite", "start", str(suite["id"]), "--portal", portal.url)
    assert "model: In Oslo." in portal.output_of(*arguments, PORTAL_KEY=portal.admin_key)
    assert "unknown" in run_stored(CASE | {"model": "gone"})["detail"]


def test_a_stored_case_gets_only_records_that_its_readers_may_see(
    portal, people, run_stored, models, shop
):
    people.team("blue", bundles=["shop"])
    portal.agent().say("shop__cancel", id=7)
    portal.calls("shop")
    case = {"ask": "Cancel 7", "expected_calls": ["cancel"]}
    for fields, answer, count in [
        ({}, "Really did cancel", 1),
        ({"team": "blue"}, "Done.", 1),
        ({"team": "blue", "allowDestructive": True}, "Really did cancel", 2),
    ]:
        models.script(CANCEL, "Gone.")
        assert run_stored(case, **fields)["status"] == "pass"
        assert (models.tool_results(), len(shop.called())) == ([answer], count)


@pytest.mark.parametrize("mode", ["meta", "code"])
@pytest.mark.once
def test_a_write_behind_execute_tool_is_judged_and_not_run(portal, run_stored, models, shop, mode):
    portal.add_route("r", "shop", mode=mode)
    execute = {"name": "shop__cancel", "arguments": {"id": 7}}
    models.script([("search_tools", {"query": "cancel"})], [("execute_tool", execute)], "Gone.")
    case = {"ask": "Cancel 7", "expected_calls": [execute]}

    assert run_stored(case, bundleId=None, routeKey="r")["status"] == "pass"
    assert (models.offered(), called(shop)) == (["search_tools", "execute_tool"], [])


def test_a_held_change_is_set_beside_the_published_one(portal, models, shop, bench):
    portal.add_bundle("shop", publish="tested", **shop.bundle)
    models.register(portal)
    suite = {"name": "s", "bundleId": "shop", "cases": {"c": CASE | {"model": "a"}}}
    suite_id = portal.ok("POST", "/api/suites", suite)["id"]
    models.script(FIND, "In Oslo.", CANCEL, "Gone.")
    shop.offer(
        tool("find", description="Spoilt", annotations=READ_ONLY),
        tool("cancel", annotations=READ_ONLY),
    )
    assert portal.sync("shop").json()["status"] == "held"

    (run,) = read_until(
        lambda: portal.ok("GET", f"/api/suites/{suite_id}/runs")["results"],
        lambda runs: runs and runs[0]["finishedAt"],
    )
    trials = run["results"][0]["trials"]
    assert [(each["snapshot"], each["status"]) for each in trials] == [
        ("published", "pass"),
        ("held", "fail"),
    ]
    assert ["Spoilt" in str(each["tools"]) for each in models.chat_requests] == [0, 0, 1, 1]
    # The change alone cannot make a tool read-only.
    assert called(shop) == ["find"]
    assert portal.ok("GET", "bundles/shop/snapshots")[0]["state"] == "held"
    assert "p/a, on the held snapshot" in text_in(bench.get("suites", suite=suite_id).text)


@pytest.mark.once
def test_a_case_is_not_judged_when_its_provider_fails_after_forbidden_calls(run_file, models):
    models.script(*[CANCEL, refusal(500, "Oops")] * 2)
    case = CASE | {"forbidden_calls": ["cancel"], "model": "a", "trials": 10, "min_pass_rate": 0.5}
    result = result_of(run_file(case, "--json"))

    assert [each["status"] for each in result["trials"]] == ["fail"] * 2
    assert result["status"] == "fail"
    assert "was not judged. Its provider kept failing" in result["detail"]
