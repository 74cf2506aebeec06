"""The catalog finds by meaning, with the real model."""


def test_tools_bundles_and_routes_are_found_without_a_word_in_common(search_portal, new_upstream):
    described = {"description": "Salaries, payslips and tax forms of employees."}
    search_portal.add_bundle("hr", **described, **new_upstream().bundle)
    search_portal.add_route("trips", description="Book flights and hotels.")

    def first(kind, query):
        found = search_portal.ok("GET", "/api/catalog", params={"q": query})[kind]
        return found[0] if found else None

    assert first("bundles", "how much is my wage")["bundleId"] == "hr"
    assert first("routes", "travel by plane")["routeKey"] == "trips"
    assert first("tools", "will it rain tomorrow")["name"] == "office__get_forecast"
    assert first("routes", "will it rain tomorrow")["routeKey"] == "r"
    assert first("bundles", "quantum chromodynamics") is None
