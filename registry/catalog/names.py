"""The names under which tools and prompts are exposed."""

import hashlib
import re
from collections.abc import Iterable, Set

ID_PATTERN = r"[A-Za-z][A-Za-z0-9_-]{0,63}"
ID_RULE = "Start with a letter, go on with letters, digits, - and _, and use at most 64 of them."
META_TOOLS = ("search_tools", "execute_tool")

_MAX_LENGTH = 64
_ILLEGAL = re.compile(r"[^A-Za-z0-9_-]")


def is_legal(name: str) -> bool:
    return re.fullmatch(ID_PATTERN, name) is not None


def wanted_name(bundle_id: str, prefix: str, name: str) -> str:
    """The name under which it is exposed, unless that is too long or taken."""
    stem = re.sub(r"[^A-Za-z0-9]+$", "", prefix) if prefix else bundle_id
    rest = name.removeprefix(prefix)
    if rest != name and prefix[-1].isalnum():
        # The prefix "git" covers "git_log", but not "github_search".
        rest = rest[1:] if rest[:1] and not rest[0].isalnum() else name
    return _ILLEGAL.sub("_", f"{stem}__{rest}")


def assign_names(
    bundle_id: str, prefix: str, names: Iterable[str], taken: Set[str]
) -> dict[str, str]:
    """Exposed names for these original names, whatever order the upstream lists them in."""
    assigned: dict[str, str] = {}
    used = set(taken)
    # A name that is legal as it stands has the first claim.
    for name in sorted(names, key=lambda name: (bool(_ILLEGAL.search(name)), name)):
        wanted = exposed = wanted_name(bundle_id, prefix, name)
        seed = f"{bundle_id}/{name}".encode(errors="surrogatepass")
        while len(exposed) > _MAX_LENGTH or exposed in used:
            exposed = f"{wanted[:55]}_{hashlib.sha256(seed).hexdigest()[:8]}"
            seed += b"/"
        used.add(exposed)
        assigned[name] = exposed
    return assigned
