"""How a dry run says what each action would have done, on the pages and in a plan."""

# Each completes "This would have … 14 of last week's calls".
VERBS = {
    "hide": "hidden the tool from",
    "pin": "pinned arguments in",
    "deny": "refused",
    "mask": "masked something in",
    "hook": "asked its hook about",
    "approve": "asked for approval of",
    "limit": "refused",
}
