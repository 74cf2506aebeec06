"""What is typed into a tool's form, and what the server then gets."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.actions import choose, click, field, follow, press, rendered
from tests.servers.scripted import text, tool

pytestmark = pytest.mark.once

BIG = 9007199254740993
NULL, TEXT, NUMBER = {"type": "null"}, {"type": "string"}, {"type": "number"}


class Form:
    def __init__(self, page, portal, upstream):
        self.page, self.portal, self.upstream = page, portal, upstream
        self.raw = field(page, "Arguments as JSON")

    def open(self, properties, **schema):
        schema = {"type": "object", "properties": properties, **schema}
        self.upstream.offer(tool("t", inputSchema=schema), "other")
        self.upstream.on_call(lambda call: text(json.dumps(call.arguments)))
        self.portal.add_bundle("s", **self.upstream.bundle)
        self.page.goto("/bench/tools?server=s&name=t")
        return self.page

    def sent(self, button="Run"):
        before = len(self.upstream.called())
        with self.page.expect_response(lambda reply: reply.request.method == "POST"):
            press(self.page, button)
        expect(self.page.locator(".run[data-phase=ended]")).to_be_visible()
        assert len(self.upstream.called()) == before + 1
        return self.upstream.called()[-1].arguments

    def toggle(self, to):
        click(self.page.get_by_role("switch", name="Raw JSON"))
        expect(self.raw).to_have_count(int(to == "raw"))


@pytest.fixture
def form(page, portal, upstream):
    return Form(page, portal, upstream)


@pytest.mark.slow
def test_a_nullable_string_is_text_null_empty_or_left_out(form):
    page = form.open({"colour": {"anyOf": [TEXT, NULL]}})
    assert form.sent() == {}
    for if_blank, value in [("null", None), ("empty", "")]:
        field(page, "If blank: colour").select_option(if_blank)
        assert form.sent() == {"colour": value}
    field(page, "colour").fill("red")
    assert form.sent() == {"colour": "red"}


@pytest.mark.slow
def test_a_nullable_enum_is_a_select_that_survives_raw_json(form):
    page = form.open({"size": {"anyOf": [{"enum": ["s", "m"]}, NULL]}})
    for label, arguments in [("(leave out)", {}), ("s", {"size": "s"}), ("null", {"size": None})]:
        field(page, "size").select_option(label=label)
        form.toggle("raw")
        form.toggle("form")
        assert form.sent() == arguments


def test_references_and_unions_are_nested_fields_and_recursion_is_json(form):
    node = {"properties": {"label": TEXT, "next": {"$ref": "#/$defs/Node"}}}
    pets = [
        {"properties": {"kind": {"const": kind}, name: NUMBER}, "required": ["kind"]}
        for kind, name in (("cat", "lives"), ("dog", "tricks"))
    ]
    both = {"allOf": [{"properties": {"a": TEXT}}, {"properties": {"b": NUMBER}}]}
    properties = {"tree": {"$ref": "#/$defs/Node"}, "both": both, "pet": {"oneOf": pets}}
    page = form.open(properties, **{"$defs": {"Node": node}})
    assert form.sent() == {}
    field(page, "Kind of pet").select_option("dog")
    for name, typed in {"label": "top", "next": '{"label": "x"}', "b": "2", "tricks": "3"}.items():
        field(page, name).fill(typed)
    tree, pet = {"label": "top", "next": {"label": "x"}}, {"kind": "dog", "tricks": 3}
    assert form.sent() == {"tree": tree, "both": {"b": 2}, "pet": pet}
    form.toggle("raw")
    form.toggle("form")
    expect(field(page, "tricks")).to_be_visible()
    expect(field(page, "lives")).to_be_hidden()


def test_rows_are_added_and_removed_and_numbers_stay_numbers(form):
    row = {"properties": {"qty": NUMBER, "tags": {"type": "array", "items": TEXT}}}
    page = form.open({"lines": {"type": "array", "items": row}})
    for quantity in ("1", "2", "3.5"):
        press(page, "Add to lines")
        page.keyboard.type(quantity)
    click(page.get_by_role("button", name="Add to tags").last)
    page.keyboard.type("7")
    click(page.get_by_role("button", name="Remove row").nth(1))
    assert form.sent() == {"lines": [{"qty": 1}, {"qty": 3.5, "tags": ["7"]}]}
    for _ in range(2):
        click(page.get_by_role("button", name="Remove row").last)
    assert form.sent() == {}


@pytest.mark.slow
def test_blank_is_absent_if_optional_and_empty_if_required(form):
    properties = {"count": NUMBER | {"default": 5, "maximum": 9}, "on": {"type": "boolean"}}
    page = form.open(properties | {"name": TEXT | {"description": "Who."}}, required=["name"])
    expect(page.locator(".editor")).to_contain_text("default 5 ≤ 9")
    expect(page.locator(".field-text")).to_contain_text("name* string Who.")
    field(page, "count").fill("4")
    field(page, "count").fill("")
    assert form.sent() == {"name": ""}
    field(page, "count").fill("0")
    field(page, "on").click(click_count=2)
    assert json.dumps(form.sent()) == '{"count": 0, "on": false, "name": ""}'
    press(page, "Clear on")
    assert form.sent() == {"count": 0, "name": ""}


@pytest.mark.slow
def test_a_template_has_a_field_for_each_variable(page, portal, upstream):
    upstream.offer(resourceTemplates=[{"uriTemplate": "notes://t/{topic}{?q}", "name": "notes"}])
    portal.add_bundle("s", **upstream.bundle)
    page.goto("/bench/resources")
    choose(page, "mcp://s/notes://t/{topic}{?q}")
    for name, typed, uri in [("topic", "a/b", "t/a%2Fb"), ("q", "x y", "t/a%2Fb?q=x%20y")]:
        field(page, name).fill(typed)
        press(page, "Read")
        expect(rendered(page)).to_contain_text(uri)
        assert upstream.called("resources/read")[-1].params["uri"] == f"notes://{uri}"


@pytest.mark.slow
def test_a_big_integer_keeps_its_digits_everywhere(form):
    page = form.open({"n": {"type": "integer"}})
    field(page, "n").fill(str(BIG))
    assert form.sent() == {"n": BIG}
    expect(rendered(page)).to_contain_text(str(BIG))
    form.toggle("raw")
    assert str(BIG) in form.raw.input_value()
    assert form.sent() == {"n": BIG}
    follow(page, "In history")
    expect(page.locator(".subject > pre")).to_contain_text(str(BIG))
    assert form.sent("Replay") == {"n": BIG}
    follow(page, "Edit and rerun")
    expect(field(page, "n")).to_have_value(str(BIG))


@pytest.mark.slow
def test_invalid_json_is_placed_and_kept(form):
    page, broken = form.open({"free": {"type": "object"}}), '{\n  "a": 1,\n  oops\n}'
    field(page, "free").fill(broken)
    press(page, "Run")
    expect(page.locator(".field-json .fault")).to_contain_text("line 3, column 3")
    page.reload()
    expect(field(page, "free")).to_have_value(broken)
    field(page, "free").fill("")
    form.toggle("raw")
    expect(form.raw).to_have_value('{\n  "free": {}\n}')
    form.raw.fill(broken)
    click(page.get_by_role("switch", name="Raw JSON"))
    expect(page.locator(".fault")).to_contain_text("line 3, column 3")
    expect(form.raw).to_have_value(broken)
    assert form.upstream.called() == []


def test_a_violation_is_flagged_at_its_field_and_can_be_sent_anyway(form):
    page = form.open({"a": TEXT, "n": NUMBER, "need": NUMBER}, required=["need"])
    field(page, "n").fill("many")
    page.keyboard.press("Control+Enter")
    faults = page.locator(".field-number > .fault")
    expect(faults).to_have_text(
        ["n: 'many' is not of type 'number'", "'need' is a required property"]
    )
    assert form.sent("Send anyway") == {"n": "many"}
    expect(faults).to_have_count(0)


def test_what_was_typed_survives_a_switch_of_tool_a_reload_and_back(form):
    page = form.open({"tags": {"type": "array", "items": TEXT}})
    press(page, "Add to tags")
    page.keyboard.type("kept")
    choose(page, "other")
    follow(page, "Console")
    expect(field(page, "Payload")).to_be_visible()
    page.go_back()
    expect(page.locator(".subject h2")).to_have_text("other")
    page.go_back()
    expect(field(page, "item")).to_have_value("kept")
    page.reload()
    expect(field(page, "item")).to_have_value("kept")
    assert form.upstream.called() == []
    press(page, "Reset")
    expect(field(page, "item")).to_have_count(0)


@pytest.mark.slow
def test_keys_in_the_filter_open_what_it_finds_and_run_nothing(form):
    page = form.open({"a": TEXT})
    page.get_by_label("Filter tools").press_sequentially("other")
    page.keyboard.press("Control+Enter")
    page.keyboard.press("Enter")
    expect(page.locator(".subject h2")).to_have_text("other")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Tab")
    expect(page.get_by_role("switch", name="Raw JSON")).to_be_focused()
    assert form.upstream.called() == []


@pytest.mark.slow
def test_a_call_in_flight_stays_in_sight_until_it_is_cancelled(form):
    page, running = form.open({}), form.page.locator("[data-phase=running]")
    form.upstream.on_call(form.upstream.hang)
    press(page, "Run")
    choose(page, "other")
    expect(running).to_have_count(1)
    press(page, "Run")
    expect(running).to_have_count(2)
    page.reload()
    for left in (1, 0):
        press(running.last, "Cancel")
        expect(running).to_have_count(left)


@pytest.mark.slow
def test_two_panes_on_one_tool_each_keep_what_was_typed(form):
    page = form.open({"a": TEXT})
    press(page, "Side by side")
    for number, typed in enumerate(("left", "right")):
        field(page.locator(".slot").nth(number), "a").fill(typed)
    page.reload()
    for number, typed in enumerate(("left", "right")):
        expect(field(page.locator(".slot").nth(number), "a")).to_have_value(typed)
