"""A file with one entry of most kinds, and ways to read the answer to an apply."""

SUITE = "lists:\n  request: {method: tools/list}\n"


def whole_file(upstream):
    """Each entry comes before what it names."""
    return {
        "suites": [
            {
                "name": "smoke",
                "team": "blue",
                "routeKey": "mine",
                "source": SUITE,
                "intervalMinutes": 60,
            }
        ],
        "policies": [
            {"name": "ask", "action": "approve", "approvers": "team:blue", "enabled": False}
        ],
        "teams": [{"name": "red", "routes": ["mine"]}, {"name": "blue"}],
        "routes": [{"routeKey": "mine", "team": "blue", "bundles": ["own"]}],
        "bundles": [{"bundleId": "own", "team": "blue", **upstream.bundle}],
    }


def changes_of(answer):
    assert answer.status_code == 200, answer.text
    return [f"{each['action']} {each['kind']} {each['name']}" for each in answer.json()["changes"]]


def fields_of(answer):
    fields = (field for change in answer.json()["changes"] for field in change["fields"])
    return {field["path"]: (field["before"], field["after"]) for field in fields}


def problems_of(answer):
    assert answer.status_code == 422, answer.text
    return [(each["line"], each["message"]) for each in answer.json()["problems"]]


def warnings_of(answer):
    assert answer.status_code == 200, answer.text
    return [each["message"] for each in answer.json()["problems"]]


def stored(portal):
    return portal.api("GET", "export?all=true").text, portal.ok("GET", "/api/audit")["results"]
