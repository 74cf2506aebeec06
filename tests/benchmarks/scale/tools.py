"""Generated tool definitions. A bundle's ID decides its tools, so every process makes the same."""

import random
from functools import cache
from itertools import product

TOOLS_PER_BUNDLE = 40
SUBJECTS_PER_BUNDLE = 6

SYSTEMS = """
    billing calendar catalog compliance crm deploys design finance fleet helpdesk hiring identity
    inventory legal logistics marketing monitoring payroll procurement research sales security
    storage travel wiki
""".split()  # noqa: SIM905
SUBJECTS = """
    account alert approval article asset audit backup badge booking branch budget campaign
    candidate certificate channel cluster comment contact contract coupon customer dashboard
    dataset deployment device discount document domain employee estimate event expense experiment
    folder forecast incident interview invoice issue lead ledger license meeting metric milestone
    order parcel payment pipeline policy product project quote receipt refund release report
    review schedule shipment subscription supplier survey task template ticket timesheet
    transcript vehicle vendor warehouse workflow
""".split()  # noqa: SIM905
# Each verb's first sentence.
VERBS = {
    "get": "Fetch one {subject} from {system}, with its {other} and its history.",
    "list": "List the {subject} records in {system}, newest first, for one {other}.",
    "search": "Find a {subject} in {system} by words in its title or in its {other}.",
    "export": "Download each matching {subject} from {system} as a spreadsheet, by {other}.",
    "create": "Add a new {subject} to {system}, and link it to an existing {other}.",
    "update": "Change the fields of a {subject} in {system}. Its {other} stays as it is.",
    "assign": "Hand a {subject} in {system} to the colleague who owns the {other}.",
    "archive": "Hide a finished {subject} from {system}, and keep its {other} for audits.",
    "delete": "Remove a {subject} from {system} for good, together with its {other}.",
}
READING_VERBS = ("get", "list", "search", "export")
REMARKS = [
    "Results come in pages, and the reply has a cursor for the next one.",
    "Times are in UTC, unless the {subject} has a time zone of its own.",
    "It fails if the {other} is locked or waits for an approval.",
    "Use it when the user asks about a {subject} and gives no exact number.",
    "The owner of the {other} is notified by email.",
    "Amounts are in the smallest unit of the currency.",
    "Only what the signed-in person may see in {system} is included.",
    "A large {subject} can take several seconds, so prefer a narrow filter.",
    "Drafts are left out unless they are asked for.",
    "Calling it twice with the same arguments has no further effect.",
]
PARAMETERS = {
    "query": {"type": "string", "description": "Words to look for."},
    "limit": {"type": "integer", "minimum": 1, "maximum": 200, "description": "The page's size."},
    "cursor": {"type": "string", "description": "Where the previous page ended."},
    "since": {"type": "string", "format": "date-time", "description": "Nothing older than this."},
    "status": {"type": "string", "enum": ["draft", "open", "approved", "closed"]},
    "labels": {"type": "array", "items": {"type": "string"}, "description": "All must match."},
    "dry_run": {"type": "boolean", "description": "Check the request, and change nothing."},
    "owner": {
        "type": "object",
        "properties": {"email": {"type": "string"}, "department": {"type": "string"}},
    },
}
# The upstream sends it back, so that a reply can be told from any other.
MESSAGE = {"type": "string", "description": "Why the call is made."}


@cache
def tools_of(bundle_id):
    chance = random.Random(bundle_id)
    system = bundle_id.partition("-")[0]
    subjects = chance.sample(SUBJECTS, SUBJECTS_PER_BUNDLE)
    actions = chance.sample(list(product(VERBS, subjects)), TOOLS_PER_BUNDLE)
    return [_definition(chance, system, verb, subject) for verb, subject in actions]


def _definition(chance, system, verb, subject):
    other = chance.choice(SUBJECTS)
    sentences = [VERBS[verb], *chance.sample(REMARKS, chance.randint(0, 4))]
    properties = {
        "message": MESSAGE,
        f"{subject}_id": {"type": "string", "description": f"The {subject}'s ID in {system}."},
    }
    for name in chance.sample(list(PARAMETERS), chance.randint(0, 5)):
        properties[name] = PARAMETERS[name]
    return {
        "name": f"{verb}_{subject}",
        "description": " ".join(sentences).format(system=system, subject=subject, other=other),
        "inputSchema": {"type": "object", "properties": properties, "required": ["message"]},
        "annotations": {"readOnlyHint": verb in READING_VERBS},
    }


@cache
def exposed_names(bundle_id):
    return [f"{bundle_id}__{tool['name']}" for tool in tools_of(bundle_id)]


def search_query(number):
    """A query that differs from those of other numbers, so that no cache answers it."""
    chance = random.Random(number)
    subject, other = chance.sample(SUBJECTS, 2)
    return f"{chance.choice(list(VERBS))} the {subject} that belongs to {other} {number}"
