"""Deleting what a file does not list."""

from tests.portal.apply.helpers import (
    changes_of,
    problems_of,
    whole_file,
)


def test_pruning_deletes_only_of_the_lists_in_the_file(portal, apply, upstream):
    file = whole_file(upstream)
    apply(file)
    assert changes_of(apply({"policies": []})) == []
    assert "would be pruned" in problems_of(apply(file | {"bundles": []}, prune=True))[0][1]
    assert (
        "The suite smoke would be deleted with the route mine"
        in apply({"routes": []}, prune=True).text
    )
    pruned = apply({"routes": [], "suites": [], "policies": []}, prune=True)
    assert changes_of(pruned) == ["delete suite smoke", "delete policy ask", "delete route mine"]
    assert "the team red" in str(pruned.json()["changes"][2]["effects"])
    assert [len(portal.ok("GET", kind)) for kind in ("bundles", "teams", "routes")] == [1, 2, 0]


def test_a_route_outlives_the_team_that_it_is_moved_from(portal, apply):
    apply({"teams": [{"name": "old"}], "routes": [{"routeKey": "a", "team": "old"}]})
    moved = apply(
        {"teams": [{"name": "new"}], "routes": [{"routeKey": "a", "team": "new"}]}, prune=True
    )
    assert changes_of(moved) == ["update route a", "create team new", "delete team old"]
