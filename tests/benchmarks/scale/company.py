"""The plan of a company: its bundles, teams, members and callers."""

import hashlib
import random
from dataclasses import asdict, dataclass

from tests.benchmarks.scale.tools import SYSTEMS, TOOLS_PER_BUNDLE, tools_of

# The small company.
BUNDLES = 50
TEAMS = 20
CALLERS = 500
RECORDS = 100_000

# Each team uses one of these, whatever the company's size.
POPULAR_BUNDLES = 3
# The member whose pages are measured is in this many teams.
MIN_TEAMS = 3
MEMBER = "maintainer"
# Of every hundred callers. A wide key has `route:*` and no owner, and calls /mcp.
CALLER_KINDS = {"wide key": 3, "team key": 27, "personal key": 30, "token": 40}
SHARE_IN_TWO_TEAMS = 0.15
# How many different tools a caller's past calls went to.
TOOLS_IN_HISTORY = 8


@dataclass
class Team:
    """Its route has its name."""

    name: str
    own_bundles: list[str]
    popular_bundle: str
    # Another team's, of which the route has only the tools that read.
    filtered_bundle: str

    @property
    def whole_bundles(self):
        return list(dict.fromkeys([*self.own_bundles, self.popular_bundle]))

    @property
    def route(self):
        filtered = {"bundleId": self.filtered_bundle, "allow": ["get_*", "list_*", "search_*"]}
        return {"routeKey": self.name, "bundles": [*self.whole_bundles, filtered]}


@dataclass
class Caller:
    name: str
    kind: str
    secret: str
    # Its team's route, or None if it calls /mcp.
    route: str | None
    # Those of which it may call every tool.
    bundles: list[str]
    # That of its stream.
    era: str = "modern"
    team: str | None = None
    user: str | None = None
    refresh_token: str | None = None

    @property
    def path(self):
        return f"/mcp/{self.route}" if self.route else "/mcp"


class Company:
    """The same scale gives the same company. Only its secrets depend on the salt."""

    def __init__(self, name, scale, upstream_origin, salt):
        self.name = name
        self._upstream_origin = upstream_origin
        self._salt = salt
        self._chance = random.Random(scale)
        self.admin_key = f"twk_{self._secret('admin')}"
        self.client_id = "desktop-client"
        self.record_count = round(RECORDS * scale)
        team_count = max(round(TEAMS * scale), MIN_TEAMS)
        bundle_count = max(round(BUNDLES * scale), POPULAR_BUNDLES + team_count)
        self.bundles = [f"{SYSTEMS[n % len(SYSTEMS)]}-{n}" for n in range(bundle_count)]
        self.ordinary_bundles = self.bundles[POPULAR_BUNDLES:]
        # It is popular, its changes wait for review, and the first team owns it.
        self.reviewed_bundle = self.bundles[0]
        self.teams = [self._new_team(number, team_count) for number in range(team_count)]
        # By user, and then by team.
        self.roles = {MEMBER: {team.name: "maintainer" for team in self.teams[:MIN_TEAMS]}}
        self.callers = [self._personal_caller(MEMBER, "personal key", self.teams[:MIN_TEAMS])]
        self.callers += map(self._new_caller, range(1, round(CALLERS * scale)))

    def __str__(self):
        return (
            f"{len(self.bundles):,} bundles, {len(self.bundles) * TOOLS_PER_BUNDLE:,} tools, "
            f"{len(self.teams):,} teams, {len(self.roles):,} members, "
            f"{len(self.callers):,} callers, {self.record_count:,} records"
        )

    def url_of(self, bundle_id):
        return f"{self._upstream_origin}/{self.name}/{bundle_id}"

    def callers_of_kind(self, kind):
        return [caller for caller in self.callers if caller.kind == kind]

    def configuration(self):
        """The bundles and routes, as a file to import has them."""
        bundles = [
            {
                "bundleId": bundle_id,
                "displayName": bundle_id.title(),
                "kind": "mcp",
                "url": self.url_of(bundle_id),
                "apiKey": self._secret(bundle_id),
                "publish": "review" if bundle_id == self.reviewed_bundle else "auto",
            }
            for bundle_id in self.bundles
        ]
        return {"bundles": bundles, "routes": [team.route for team in self.teams]}

    def plan(self):
        """All else that the seeding scripts store, as plain values."""
        chance = random.Random(self.record_count)
        callers = []
        for caller in self.callers:
            bundles = chance.choices(caller.bundles, k=TOOLS_IN_HISTORY)
            used = [(bundle, chance.choice(tools_of(bundle))["name"]) for bundle in bundles]
            callers.append(asdict(caller) | {"path": caller.path, "used_tools": used})
        return {
            "admin_key": self.admin_key,
            "client_id": self.client_id,
            "record_count": self.record_count,
            "teams": {team.name: team.own_bundles for team in self.teams},
            "roles": self.roles,
            "callers": callers,
        }

    def _secret(self, purpose):
        return hashlib.sha256(f"{self._salt} {self.name} {purpose}".encode()).hexdigest()[:43]

    def _new_team(self, number, team_count):
        own = self.ordinary_bundles[number::team_count]
        if number == 0:
            own.append(self.reviewed_bundle)
        neighbours_bundle = self.ordinary_bundles[(number + 1) % team_count]
        popular = self.bundles[number % POPULAR_BUNDLES]
        return Team(f"team-{number}", own, popular, neighbours_bundle)

    def _new_caller(self, number):
        kinds = [kind for kind, count in CALLER_KINDS.items() for _ in range(count)]
        # A step that shares no factor with 100 mixes the kinds, and keeps their shares exact.
        kind = kinds[(number - 1) * 37 % len(kinds)]
        team, second_team = self._chance.sample(self.teams, 2)
        name = f"agent-{number}"
        key = f"twk_{self._secret(name)}"
        if kind == "wide key":
            caller = Caller(name, kind, key, None, self._chance.sample(self.bundles, 4))
        elif kind == "team key":
            caller = Caller(name, kind, key, team.name, team.whole_bundles, team=team.name)
        else:
            is_in_two = self._chance.random() < SHARE_IN_TWO_TEAMS
            teams = [team, second_team] if is_in_two else [team]
            user = f"person-{number}"
            self.roles[user] = {each.name: "tester" for each in teams}
            caller = self._personal_caller(user, kind, teams)
        caller.era = "legacy" if number % 2 else "modern"
        return caller

    def _personal_caller(self, user, kind, teams):
        """A member of several teams calls /mcp, to have the tools of them all."""
        route = teams[0].name if len(teams) == 1 else None
        bundles = [bundle for team in teams for bundle in team.whole_bundles]
        caller = Caller(f"laptop of {user}", kind, self._secret(user), route, bundles, user=user)
        if kind == "token":
            caller.refresh_token = self._secret(f"refresh {user}")
        else:
            caller.secret = f"twk_{caller.secret}"
        return caller
