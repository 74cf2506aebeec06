"""The errors and warnings that a file gets, each with its line."""

import pytest

from tests.portal.apply.helpers import (
    problems_of,
    stored,
    warnings_of,
)

WRONG = """\
bundles:
  - bundleId: fine
    url: https://example.com/manifest
  - bundleId: shop
    url: not a URL
    enabeld: true
    apiKey: ${env:NOT_SET}
  - bundleId: fine
routes:
  - routeKey: sales
    bundles:
      - shop
      - nothing
  - mode: meta
teams:
policies:
  - name: rule
    action: deny
    when: "args."
webhook: []
"""


@pytest.mark.once
def test_a_wrong_file_gets_every_problem_with_its_line(portal, apply):
    before = stored(portal)
    found = problems_of(apply(WRONG.replace("\n", "\r\n").encode("utf-16")))
    expected = [
        (5, "url: "),
        (6, "Did you mean enabled?"),
        (7, "${env:NOT_SET} needs a value"),
        (8, "twice"),
        (13, "There is no bundle 'nothing'"),
        (14, "with a routeKey"),
        (15, "teams: []"),
        (19, "when: "),
        (20, "Did you mean webhooks?"),
    ]
    assert [line for line, _ in found] == [line for line, _ in expected], found
    assert all(words in message for (_, message), (_, words) in zip(found, expected, strict=True))
    assert stored(portal) == before


@pytest.mark.once
@pytest.mark.parametrize(
    ("file", "line", "words"),
    [
        ("", 1, "empty"),
        ("# nothing\n", 1, "empty"),
        ("{}", 1, "empty"),
        ("- a\n", 1, "not a mapping"),
        ("routes: []\nroutes: []\n", 2, "duplicate key"),
        (
            '{\n\t// a "note"\n\t"routes": [\n\t\t{"routeKey": "a",\n"mode": 1},\n]}',
            5,
            "must be a string",
        ),
        (
            "bundles:\n- {bundleId: a, url: 'http://a.example',\n   hints: []}",
            3,
            "must be an object",
        ),
        ("suites:\n- name: a\n  source: 'a: b'\n  bundleId: b\n", 4, "There is no bundle"),
        ("webhooks:\n- name: a\n", 2, "url: "),
    ],
)
def test_other_wrong_files(portal, apply, file, line, words):
    portal.add_route("kept")
    first_line, message = problems_of(apply(file, prune=True))[-1]
    assert (first_line, words in message) == (line, True), message
    assert portal.ok("GET", "routes/kept")


@pytest.mark.parametrize("name", ["Customer Support", "1st-line", "kundendienst-ü"])
def test_a_wrong_name_of_a_team_has_its_line(apply, name):
    ((line, message),) = problems_of(apply(f"teams:\n  - name: {name}\n".encode()))
    assert (line, message.partition(" ")[0]) == (2, "name:")


@pytest.mark.once
def test_a_mistyped_parameter_applies_nothing(portal, apply):
    assert apply({"routes": [{"routeKey": "a"}]}, dryrun=True).status_code == 400
    assert portal.ok("GET", "routes") == []


@pytest.mark.once
def test_what_names_nothing_gets_a_warning(portal, apply, files):
    match = {"bundles": ["filez"], "callers": ["${env:WHO}"]}
    file = {
        "teams": [{"name": "blue"}],
        "routes": [
            {"routeKey": "a", "bundles": [{"bundleId": "files", "deny": ["files__read"]}]},
            {"routeKey": "b", "bundles": [{"bundleId": "files", "allow": None}]},
            {"routeKey": "c", "team": "blue", "bundles": ["files"]},
        ],
        "policies": [{"name": "stop", "action": "deny", "match": match}],
    }
    warnings = "\n".join(warnings_of(apply(file, dryRun=True)))

    for part in (
        "“files__read” matches no tool of files",
        "allow: With no value, it allows every tool",
        "The route's team may use no tool of files",
        "match: bundles: “filez” matches no bundle",
        "match: A placeholder is not filled here",
    ):
        assert part in warnings
