"""The manual's links lead somewhere, and its commands and messages are the product's."""

import ast
import re

import pytest
import typer

from portal.cli.main import app
from tests.support.commands import ROOT
from tests.support.manual import PAGES, blocks_of, text_of

CODE_BLOCK = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)


def anchors_of(path):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", path.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(path):
    prose = re.sub(r"`[^`\n]*`", "", CODE_BLOCK.sub("", path.read_text()))
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose) if "://" not in link]


def broken_links(path):
    for link in links_of(path):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield link


def test_every_link_leads_somewhere(tmp_path):
    assert {page.name: broken for page in PAGES if (broken := list(broken_links(page)))} == {}

    (tmp_path / "a.md").write_text("# It's here\n[a](#its-here) [b](#gone) [c](b.md)")
    assert list(broken_links(tmp_path / "a.md")) == ["#gone", "b.md"]


def test_the_index_has_every_page():
    linked = {link.partition("#")[0] for link in links_of(ROOT / "docs/README.md")}
    assert {path.name for path in (ROOT / "docs").glob("*.md")} - linked == {"README.md"}


def commands_in(text):
    """The words after each `toolwharf` in a block of code, or in code within a sentence."""
    blocks = [block for kind in ("sh", "console", "yaml") for block in blocks_of(text, kind)]
    lines = "\n".join([*blocks, *re.findall(r"`([^`\n]+)`", CODE_BLOCK.sub("", text))])
    found = re.findall(r"(?:^|[:(-] ?|web |bin/)toolwharf ((?:[a-z]|--).*)", lines, re.MULTILINE)
    return [re.sub(r"[][]|#.*", " ", each).split() for each in found]


def unknown_word(words):
    command = typer.main.get_command(app)
    for word in words:
        if word in ("--", "|", ">") or command.name == "manage":
            break
        if word.startswith("--"):
            if not any(word in option.opts for option in command.params):
                return word
        elif hasattr(command, "commands"):
            if word not in command.commands:
                return word
            command = command.commands[word]
    return None


def test_every_command_has_the_options_that_the_manual_gives_it():
    commands = [words for page in PAGES for words in commands_in(page.read_text())]
    assert len(commands) > 50
    assert [words for words in commands if unknown_word(words)] == []
    assert unknown_word(["suite", "go"]) == "go"
    assert unknown_word(["check", "--tool", "a"]) == "--tool"


@pytest.fixture(scope="module")
def messages():
    """Each text in the source and each template, with … for what is filled in."""
    found = [path.read_text() for path in (ROOT / "templates").rglob("*.html")]
    for app_name in ("portal", "testbench", "gateway", "registry"):
        for path in (ROOT / app_name).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.JoinedStr | ast.Constant):
                    parts = getattr(node, "values", [node])
                    texts = (
                        each.value if isinstance(each, ast.Constant) else "…" for each in parts
                    )
                    found.append("".join(map(str, texts)))
    return "\0".join(found)


def test_troubleshooting_quotes_real_messages(messages):
    quoted = re.findall(r"^\| `(.+?)` \|", text_of("troubleshooting.md"), re.MULTILINE)
    patterns = {
        message: r"[^\0]{1,100}?".join(map(re.escape, message.strip("… ").split("…")))
        for message in quoted
    }
    assert len(quoted) > 20
    assert [message for message, each in patterns.items() if not re.search(each, messages)] == []
