"""Reading users' JSON and YAML files."""

import pytest

from registry.lib import yamltext
from registry.lib.documents import InvalidDocument, read_document

VALUE = {"url": "http://a/*b*/ // é,}", "n": [2**80, 0.1]}
MEMBERS = '"url": "http://a/*b*/ // é,}", "n": [1208925819614629174706176, 0.1]'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize(
    "text",
    [
        "{" + MEMBERS + "}",
        "// Mine\r\n{" + MEMBERS + ", /* more\r\n */\r\n} // End",
        "{" + MEMBERS + "},\n",
        "\n```json\n{" + MEMBERS + "}\n```\n",
        "// Copied\n" + MEMBERS + ", // End",
        "```yaml\nurl: 'http://a/*b*/ // é,}'\nn: [1208925819614629174706176, 0.1]\n```",
    ],
    ids=["plain", "comments", "comma", "fence", "fragment", "yaml"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text, encoding):
    assert read_document(text.encode(encoding), allow_fragment=True, unique_keys=True) == VALUE


def test_plain_json_keeps_a_lone_surrogate():
    assert read_document(r'{"a": "\ud800"}', unique_keys=True) == {"a": "\ud800"}


def test_yaml_may_start_with_a_quote_or_a_brace_and_end_with_backticks():
    assert read_document('"a b": 1\n"c": 2') == {"a b": 1, "c": 2}
    assert read_document("{a: 1}") == {"a": 1}
    assert read_document("a: |-\n  ```\n  code\n  ```") == {"a": "```\ncode\n```"}


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ('{"a": [1,\n],\n/* two\nlines */ "é" 1}', "line 4, column 14"),
        ("{\n,", "not valid JSON.* line 2, column 1"),
        ('"a" 1', "line 1, column 5"),
        ('\n```json\n{"a" 1}\n```', "line 3, column 6"),
        ('{"a": NaN}', "NaN is not a JSON value"),
        ('{/**/"a": NaN}', "not valid JSON"),
        ('{/**/"a": 1e999}', "not valid JSON"),
        ("/**/" + "[" * 200 + "]" * 200, "nested deeper"),
        ("/**/" + "[" * 100_000 + "]" * 100_000, "nested deeper"),
        (b'{\n"a": "\xe9"}', r"not valid UTF-8 \(at byte 8, line 2\)"),
    ],
    ids=range(10),
)
def test_an_error_names_its_cause_and_its_place(source, complaint):
    with pytest.raises(InvalidDocument, match=complaint):
        read_document(source, allow_fragment=True)


def test_a_large_yaml_text_is_parsed_by_a_child_with_the_same_outcome(monkeypatch):
    text = 'day: 2025-11-25\nbig: 123456789012345678901234567890\nodd: "\\ud800 é"\n1: [no, 1.5]'
    expected = read_document(text)
    monkeypatch.setattr(yamltext, "MAX_CHARACTERS_IN_PROCESS", 0)
    monkeypatch.setattr(yamltext, "_load_here", pytest.fail)
    assert read_document(text) == expected
    with pytest.raises(InvalidDocument, match="not valid YAML at line 2, column 1"):
        read_document("a: 1\na: 2")
