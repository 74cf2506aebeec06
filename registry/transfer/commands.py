"""Finding the secrets in a command's arguments, for an export and for an import's preview."""

import re
from collections.abc import Sequence

from registry.lib.addresses import MASK
from registry.secrets.redaction import Redactor

_SECRET_FLAG = re.compile(r"--?(?:[\w-]*[_-])?(?:key|pat|auth|pass)", re.IGNORECASE)
_URL_WITH_USER_OR_QUERY = re.compile(r"://(?:[^/]*@|\S*\?.)")
# A flag, a variable or a header whose name suggests a secret, up to where its value starts.
_SECRET_NAME = re.compile(
    r"(?:key|token|secret|pass(?:word)?|auth|bearer|\bpat|_pat)[\"']?(?:[=:]| +)", re.IGNORECASE
)


def secret_arguments(command: Sequence[str], redactor: Redactor) -> set[int]:
    """Find the positions of the arguments that may be secret."""
    return {
        number
        for number, argument in enumerate(_with_flags(command))
        if _may_be_secret(argument, redactor)
    }


def masked_command(command: Sequence[str], redactor: Redactor) -> str:
    """Write a command for a page. It hides more than an export, which must be read back."""
    words = []
    for word, argument in zip(command, _with_flags(command), strict=True):
        if not (_may_be_secret(argument, redactor) or _SECRET_NAME.search(argument)):
            words.append(word)
        elif flag := re.match(r"--[\w-]+=", word):
            words.append(flag[0] + MASK)
        else:
            words.append(MASK)
    return " ".join(words)


def _with_flags(command: Sequence[str]) -> list[str]:
    """Write each flag's value with its flag, so "--flag value" is judged as "--flag=value"."""
    arguments = []
    for previous, word in zip(["", *command], command, strict=False):
        is_value = previous.startswith("-") and "=" not in previous and not word.startswith("--")
        arguments.append(f"{previous}={word}" if is_value else word)
    return arguments


def _may_be_secret(argument: str, redactor: Redactor) -> bool:
    flag, has_value, _ = argument.partition("=")
    return bool(
        redactor.text(argument) != argument
        or (has_value and _SECRET_FLAG.fullmatch(flag))
        or _URL_WITH_USER_OR_QUERY.search(argument)
    )
