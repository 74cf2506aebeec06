"""Forms as the page holds them, read as a browser would post them."""

from html.parser import HTMLParser

import pytest
from django.template.loader import render_to_string
from hypothesis import given
from hypothesis import strategies as st

from registry.lib.jsontext import canonical
from testbench.forms.editor import Editor
from testbench.forms.shapes import shape_of
from testbench.forms.values import read_number, skeleton, untouched
from testbench.refusals import Refused
from testbench.variables import Variables, escaped

NULL = {"type": "null"}
EVERYTHING = {
    "$defs": {"Node": {"properties": {"a": {"type": "integer"}, "b": {"$ref": "#/$defs/Node"}}}},
    "properties": {
        "a": {"type": "string"},
        "b": {"anyOf": [{"type": "number"}, NULL]},
        "c": {"type": "array", "items": {"$ref": "#/$defs/Node"}},
        "d": {"enum": ["", "x", 1, None]},
        "e": {"oneOf": [{"type": "boolean"}, {"type": "string"}, {"$ref": "#/$defs/Node"}]},
        "f": {"type": "boolean"},
        "g": {"type": "array", "items": {"type": ["string", "null"]}},
        "items": {"type": "string", "format": "date"},
    },
    "required": ["a", "b", "f"],
}

KEYS = st.sampled_from([*"abcdefg", "items", "", "end", "\ud800", '"<'])
TEXTS = st.sampled_from(
    ["", " ", "x", "12", "\n", "a\r\nb", "\nx", "\x00", "\ud800", "end", "</textarea>"]
)
LEAVES = st.none() | st.booleans() | TEXTS | st.sampled_from([0, 1, 1.0, -0.5, 9007199254740993])
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


class PostedFields(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tokens, self.left_out, self.open = [], [], None
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag in ("template", "fieldset"):
            self.left_out.append(tag == "template" or "disabled" in attributes)
        elif attributes.get("name") == "f" and not any(self.left_out):
            self.tokens.append(attributes.get("value"))
            self.open = tag
        elif tag == "option" and self.open == "select":
            is_first = self.tokens[-1] is None
            self.tokens[-1] = (
                attributes["value"] if is_first or "selected" in attributes else self.tokens[-1]
            )

    def handle_data(self, data):
        if self.open == "textarea":
            self.tokens[-1] = data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if tag in ("template", "fieldset"):
            self.left_out.pop()
        self.open = None if tag == self.open else self.open


def through_the_page(editor):
    page = render_to_string("testbench/editor.html", {"editor": editor})
    return Editor.posted(editor.shape, {"f": PostedFields(page).tokens})


def member(schema, **root):
    return shape_of({"properties": {"x": schema}, **root}).members["x"]


@given(st.dictionaries(KEYS, VALUES))
def test_any_value_comes_back_from_the_form_unchanged(value):
    read = through_the_page(Editor(shape_of(EVERYTHING), value))
    assert canonical(read.value) == canonical(value)


def test_the_raw_editor_starts_from_a_skeleton_and_leaves_an_untouched_form_untouched():
    kinds = ("string", "integer", "boolean", "array")
    properties = {kind: {"type": kind} for kind in kinds}
    properties |= {"enum": {"enum": ["b", "a"]}, "default": {"type": "integer", "default": 7}}
    shape = shape_of({"properties": properties, "required": ["string"]})
    raw = through_the_page(Editor(shape, untouched(shape))).switched()
    assert canonical(raw.value) == canonical(
        {"string": "", "integer": 0, "boolean": False, "array": [], "enum": "b", "default": 7}
    )
    assert raw.switched().value == {"string": ""}


def test_a_choice_that_happens_to_equal_the_skeleton_is_kept():
    shape = shape_of({"properties": {"colour": {"enum": ["red", "blue"]}}})
    assert Editor(shape, skeleton(shape)).switched().switched().value == {"colour": "red"}


@pytest.mark.parametrize(
    ("schema", "kind", "is_nullable"),
    [
        ({"type": ["integer", "null"]}, "number", True),
        ({"type": "string", "nullable": True}, "text", True),
        ({"anyOf": [{"enum": ["a"]}, NULL]}, "choice", True),
        ({"oneOf": [{"const": "a", "title": "A"}, {"const": "b"}]}, "choice", False),
        ({"type": ["string", "number"]}, "variants", False),
        ({"allOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]}, "object", False),
        ({"properties": {"a": {}}, "anyOf": [{"required": ["a"]}]}, "object", False),
        ({"type": "object"}, "json", False),
        ({"type": "array", "prefixItems": [{}]}, "json", False),
        ({"$ref": "#"}, "json", False),
        ({"$ref": "https://example.invalid/schema"}, "json", False),
        ({"$ref": 7}, "json", False),
        ({"type": 7, "properties": [], "enum": {}, "anyOf": 1}, "json", False),
        (True, "json", False),
    ],
)
def test_a_schema_gets_the_field_that_can_hold_it(schema, kind, is_nullable):
    shape = member(schema)
    assert (shape.kind, shape.is_nullable) == (kind, is_nullable)


def test_arguments_that_are_all_free_form_get_a_json_editor():
    shape = shape_of({"additionalProperties": {"type": "string"}})
    assert (shape.kind, untouched(shape)) == ("json", {})
    assert through_the_page(Editor(shape, {"a": "b"})).value == {"a": "b"}


def test_references_that_multiply_give_a_form_of_bounded_size():
    def level(number):
        return {"properties": {f"p{n}": {"$ref": f"#/$defs/{number + 1}"} for n in range(10)}}

    shape = shape_of({"$defs": {str(number): level(number) for number in range(12)}, **level(0)})

    def size(shape):
        return 1 + sum(map(size, shape.members.values()))

    assert 100 < size(shape) < 3000


@pytest.mark.parametrize("tokens", [[], ["nonsense"], ['["object", null]', "send"], ["[1, 2]"]])
def test_a_broken_post_is_refused(tokens):
    with pytest.raises(Refused, match="incomplete"):
        Editor.posted(shape_of({}), {"f": tokens})


def test_a_variable_takes_the_type_of_its_place():
    shape = shape_of({"properties": {"n": {"type": "integer"}, "s": {"type": "string"}}})
    variables = Variables({"big": "9007199254740993", "quoted": '"{{big}}'})
    typed = {"n": "{{ big }}", "s": "{{big}}", "other": ["<{{quoted}}>", r"\{{big}}"]}
    assert variables.in_json(typed, shape.takes_text_at) == {
        "n": 9007199254740993,
        "s": "9007199254740993",
        "other": ['<"{{big}}>', "{{big}}"],
    }
    with pytest.raises(Refused, match=r"no variable \{\{bug\}\}.*Did you mean \{\{big\}\}"):
        variables.in_text("{{bug}}")


@given(st.lists(st.sampled_from(["{{", "}}", "{", "\\", "a", " ", "$uuid"])).map("".join))
def test_escaped_text_resolves_to_itself(text):
    assert Variables({"a": "wrong"}).in_json(escaped(text)) == text


def test_a_number_is_read_as_people_write_it():
    numbers = {".5": 0.5, "-.5e1": -5.0, "+5": 5, "5.": 5, " 007 ": 7, "0": 0, "0.0": 0.0}
    assert canonical([read_number(text) for text in numbers]) == canonical(list(numbers.values()))
    for text in (".", "-", "+-5", "1,5", "1.2.3", "e5", "\u0665", "{{n}}", "1e999", "NaN"):
        assert read_number(text) == text
