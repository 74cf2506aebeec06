"""Five scripted jobs over real servers, and the files that they work on. No model chose a step."""

import json
import random
import subprocess
from typing import NamedTuple

ZONES = ["Asia/Seoul", "Asia/Kolkata", "Europe/Berlin", "Europe/Lisbon", "Africa/Lagos"]
ZONES += ["America/Chicago", "America/Sao_Paulo", "Australia/Sydney"]
SERVICES = ["billing", "search", "mailer", "orders", "stock", "login"]


class Job(NamedTuple):
    name: str
    # What an agent that must search asks for.
    queries: list[str]
    # In code mode a first script looks at the data, since the agent cannot know its form.
    look: str
    # ROOT stands for the folder. Its last line is the answer.
    script: str


def start_of(path):
    return f'await call("files__read_text_file", {{"path": "ROOT/{path}", "head": 3}})'


JOBS = [
    Job(
        "Count each service's errors in its log",
        ["list the files in a directory", "read a text file"],
        start_of("logs/billing.log"),
        """
listing = (await call("files__list_directory", {"path": "ROOT/logs"}))["content"]
errors = {}
for name in sorted(line.split()[-1] for line in listing.splitlines()):
    log = await call("files__read_text_file", {"path": "ROOT/logs/" + name})
    errors[name] = log["content"].count(" ERROR ")
errors""",
    ),
    Job(
        "Turn debugging off wherever it is on",
        ["search for files by pattern", "read a text file", "edit a file"],
        start_of("settings/site-0.json"),
        """
found = await call("files__search_files", {"path": "ROOT/settings", "pattern": "*.json"})
changed = []
for path in sorted(found["content"].splitlines()):
    if json.loads((await call("files__read_text_file", {"path": path}))["content"])["debug"]:
        edit = {"oldText": '"debug": true', "newText": '"debug": false'}
        await call("files__edit_file", {"path": path, "edits": [edit]})
        changed.append(path.split("/")[-1])
changed""",
    ),
    Job(
        "Find which recent commits touched the prices",
        ["show the commit history", "show the contents of a commit"],
        'await call("git__git_log", {"repo_path": "ROOT/shop", "max_count": 1})',
        """
log = await call("git__git_log", {"repo_path": "ROOT/shop", "max_count": 12})
touching = 0
for commit in re.findall("[0-9a-f]{40}", log):
    shown = await call("git__git_show", {"repo_path": "ROOT/shop", "revision": commit})
    touching += int("prices.py" in shown)
touching""",
    ),
    Job(
        "Remember the five largest customers",
        ["read a text file", "create entities in the knowledge graph"],
        start_of("orders.csv"),
        """
table = (await call("files__read_text_file", {"path": "ROOT/orders.csv"}))["content"]
totals = {}
for line in table.splitlines()[1:]:
    number, customer, day, amount = line.split(",")
    totals[customer] = totals.get(customer, 0) + int(amount)
largest = sorted(totals, key=lambda name: -totals[name])[:5]
entities = [
    {"name": name, "entityType": "customer", "observations": [f"Spent {totals[name]}"]}
    for name in largest
]
await call("memory__create_entities", {"entities": entities})
largest""",
    ),
    Job(
        "Write down a meeting's time in each office",
        ["read a text file", "convert a time between time zones", "write a file"],
        f"""[{start_of("offices.txt")}, await call("time__convert_time",
    {{"source_timezone": "UTC", "time": "13:00", "target_timezone": "UTC"}})]""",
        """
zones = (await call("files__read_text_file", {"path": "ROOT/offices.txt"}))["content"].split()
lines = []
for zone in zones:
    asked = {"source_timezone": "UTC", "time": "13:00", "target_timezone": zone}
    converted = await call("time__convert_time", asked)
    lines.append(zone + " " + converted["target"]["datetime"][11:16])
await call("files__write_file", {"path": "ROOT/meeting.txt", "content": "\\n".join(lines)})
lines""",
    ),
]


def write_files(root):
    """Write the files as they are before any job."""
    chance = random.Random(7)
    for folder in ("logs", "settings"):
        (root / folder).mkdir(exist_ok=True)
    for service in SERVICES:
        levels = chance.choices(["INFO", "WARN", "ERROR"], [90, 7, 3], k=300)
        lines = (
            f"2026-03-02T10:{n // 60:02}:{n % 60:02}Z {level} {service} call {n} took {n % 97} ms"
            for n, level in enumerate(levels)
        )
        (root / "logs" / f"{service}.log").write_text("\n".join(lines))
    for number in range(12):
        site = {"debug": number % 4 == 1, "host": f"site-{number}.example.com"}
        site["services"] = {name: {"replicas": chance.randint(1, 5)} for name in SERVICES}
        (root / "settings" / f"site-{number}.json").write_text(json.dumps(site, indent=2))
    orders = (
        f"{n},customer-{chance.randrange(80)},2026-03-{n % 28 + 1:02},{chance.randrange(900)}"
        for n in range(1000)
    )
    (root / "orders.csv").write_text("\n".join(["number,customer,day,amount", *orders]))
    (root / "offices.txt").write_text("\n".join(ZONES))


def make_repository(folder):
    chance = random.Random(7)
    folder.mkdir()
    git = ["git", "-C", folder, "-c", "user.name=Benchmark", "-c", "user.email=b@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    for number in range(20):
        name = chance.choice(["prices.py", "stock.py", "views.py"])
        lines = (f"VALUE_{n} = {chance.randrange(1000)}\n" for n in range(20))
        (folder / name).write_text("".join(lines))
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "-qm", f"Make change {number}"], check=True)
