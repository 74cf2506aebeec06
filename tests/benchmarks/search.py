"""Measures tool search through the running portal, on both databases. See docs/search.md.

    python -m tests.benchmarks.search DATA_SETS [--only quality|speed] [--mode embedded|production]

DATA_SETS has the folders livemcp and toole. Each holds tools.json (server, name, description,
inputSchema), queries.jsonl (query, relevant) and examples.json (server, name, examples).
"""

import argparse
import json
import math
import random
import re
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import mean, median

from tests import plugin
from tests.servers.scripted import ScriptedMcp
from tests.support.portals import RunningPortal, storage
from tests.support.waiting import eventually

SETS = ("livemcp", "toole")
# Its first queries are whole tasks, and the rest an agent's searches.
LIVEMCP_TASKS = 94
SIZES = (500, 10_000)
TIMED_QUERIES = 300
EMBEDDING_SECONDS = 3600


def bundle_id(server):
    return re.sub(r"^(?![A-Za-z])", "s", re.sub(r"[^A-Za-z0-9_-]+", "-", server))[:64]


def identity_of(tool):
    return bundle_id(tool["server"]), tool["name"]


def load(folder):
    tools = json.loads((folder / "tools.json").read_text())
    for tool, written in zip(
        tools, json.loads((folder / "examples.json").read_text()), strict=True
    ):
        tool["examples"] = written["examples"]
    lines = map(json.loads, (folder / "queries.jsonl").read_text().splitlines())
    queries = [
        (q["query"], {(bundle_id(r["server"]), r["name"]) for r in q["relevant"]}) for q in lines
    ]
    return tools, queries


@contextmanager
def portal_with(tools, with_examples=(), **settings):
    """A portal of its own, with a bundle for each server and all of them on the route `all`."""
    covered = set(map(identity_of, with_examples))
    by_bundle = {}
    for tool in tools:
        definition = {key: tool[key] for key in ("name", "description", "inputSchema")}
        if identity_of(tool) in covered:
            definition["_meta"] = {"exampleQueries": tool["examples"]}
        by_bundle.setdefault(bundle_id(tool["server"]), []).append(definition)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        upstream = stack.enter_context(ScriptedMcp("modern"))
        upstream.handlers["tools/list"] = lambda call: {"tools": by_bundle[call.http.path[1:]]}
        env = stack.enter_context(storage(folder))
        portal = stack.enter_context(RunningPortal(folder, env | settings)).start()
        for name in by_bundle:
            upstream.routes[f"/{name}"] = upstream.serve
            fields = {"kind": "mcp", "era": "modern", "syncIntervalSeconds": None}
            portal.add_bundle(name, url=f"{upstream.origin}/{name}", **fields)
        portal.add_route("all", *by_bundle, mode="meta")
        yield portal


def wait_for_embeddings(portal):
    pending = "SELECT COUNT(*) AS n FROM registry_tool WHERE embedded_with = ''"
    eventually(lambda: portal.sql(pending)[0]["n"] == 0 or time.sleep(1), EMBEDDING_SECONDS)


def ndcg(portal, queries, route="all", scoring="hybrid"):
    """nDCG@5 for each query, in points."""
    points = []
    for query, relevant in queries:
        found = portal.search(query, routeKey=route, scoring=scoring)
        hits = [
            (result["serverId"], result["originalName"]) in relevant for result in found["results"]
        ]
        ideal = sum(1 / math.log2(rank + 2) for rank in range(min(len(relevant), 5)))
        points.append(100 * sum(hit / math.log2(rank + 2) for rank, hit in enumerate(hits)) / ideal)
    return points


def bands(portal, queries):
    """How often the first result is a labelled one, by its band."""
    hits = {"high": [], "moderate": [], "low": []}
    for query, relevant in queries:
        [best] = portal.search(query, routeKey="all", limit=1)["results"]
        hits[best["match"]].append((best["serverId"], best["originalName"]) in relevant)
    return "; ".join(f"{band} {mean(found):.0%} of {len(found)}" for band, found in hits.items())


def learning(portal, queries, before, first):
    """Every second query, from the first or the second, is searched for and its tools are run."""
    route = f"history-{first}"
    portal.add_route(route, *portal.ok("GET", "routes/all")["bundles"])
    document = portal.ok("GET", f"registry/{route}")
    exposed = {
        (b["bundleId"], t["name"]): t["exposedName"]
        for b in document["bundles"]
        for t in b["tools"]
    }
    agent, history, test = portal.agent(f"/mcp/{route}"), queries[first::2], queries[1 - first :: 2]
    for query, relevant in history:
        agent.call("search_tools", query=query)
        for tool in sorted(relevant):
            agent.say(exposed[tool])
    agent.call("search_tools", query="the last lesson is stored before this is answered")
    gains = [
        after - was
        for after, was in zip(ndcg(portal, test, route), before[1 - first :: 2], strict=True)
    ]
    known = set().union(*(relevant for _, relevant in history))
    cold = [gain for gain, (_, relevant) in zip(gains, test, strict=True) if not relevant & known]
    return f"{mean(gains):+.1f}; {len(cold)} queries for tools with no history {mean(cold):+.1f}"


def listing_sizes(portal, queries):
    def size(path, method, params=None):
        agent = portal.agent(path)
        return len(agent.post(agent.message(method, params)).content)

    full, meta = (size(f"/mcp/all?meta={mode}", "tools/list") for mode in ("false", "true"))
    searches = [{"name": "search_tools", "arguments": {"query": query}} for query, _ in queries]
    search = median(size("/mcp/all", "tools/call", params) for params in searches)
    briefly = [each | {"arguments": each["arguments"] | {"detail": "brief"}} for each in searches]
    brief = median(size("/mcp/all", "tools/call", params) for params in briefly)
    sizes = f"full {full:,} B; meta {meta:,} B + median search {search:,.0f} B"
    of_brief = f"brief {brief:,.0f} B: {brief / search:.2f} of a full reply"
    return f"{sizes}: {full / (meta + search):.1f} times smaller; {of_brief}"


def quality(report, name, tools, queries):
    with portal_with(tools, PORTAL_EMBEDDINGS="off") as portal:
        report(f"{name}, keywords alone", f"{mean(ndcg(portal, queries)):.1f}")
    with portal_with(tools) as portal:
        wait_for_embeddings(portal)
        report(f"{name}, classic", f"{mean(ndcg(portal, queries, scoring='classic')):.1f}")
        report(f"{name}, hybrid", f"{mean(before := ndcg(portal, queries)):.1f}")
        report(f"{name}, first result right", bands(portal, queries))
        for first, lines in enumerate(("even", "odd")):
            report(f"{name}, {lines} lines as history", learning(portal, queries, before, first))
        if name == "livemcp":
            report(f"{name}, listing", listing_sizes(portal, queries))
    examples(report, name, tools, queries, before)


def examples(report, name, tools, queries, before):
    with portal_with(tools, tools) as portal:
        wait_for_embeddings(portal)
        report(f"{name}, with examples", f"{mean(after := ndcg(portal, queries)):.1f}")
    if name == "livemcp":
        for kind, part in (
            ("tasks", slice(LIVEMCP_TASKS)),
            ("searches", slice(LIVEMCP_TASKS, None)),
        ):
            report(f"{name}, its {kind}", f"{mean(before[part]):.1f} to {mean(after[part]):.1f}")
    for first, half in enumerate(("even", "odd")):
        covered = set(map(identity_of, tools[first::2]))
        others = [n for n, (_, relevant) in enumerate(queries) if not relevant & covered]
        with portal_with(tools, tools[first::2]) as portal:
            wait_for_embeddings(portal)
            points = ndcg(portal, [queries[n] for n in others])
        change = mean(points) - mean(before[n] for n in others)
        report(f"{name}, {half} tools covered", f"{len(others)} queries for others {change:+.1f}")


def made_up_catalog(tools, size):
    """Real tools, each joined with a phrase of another so that no two vectors are the same."""
    chance = random.Random(7)

    def start_of(tool, length):
        return (tool["description"] or "")[:length]

    return [
        {
            "server": f"server-{number // 250}",
            "name": f"{(tool := chance.choice(tools))['name'][:40]}_{number}",
            "description": f"{start_of(tool, 120)} {start_of(chance.choice(tools), 60)}",
            "inputSchema": tool["inputSchema"],
            "examples": tool["examples"],
        }
        for number in range(size)
    ]


def bare_embedder():
    from registry.search.choice import DEFAULT_MODEL
    from registry.search.embedders import LocalEmbedder
    from registry.search.model import hub_files

    return LocalEmbedder(*hub_files(DEFAULT_MODEL, print))


def speed(report, tools, queries):
    """Each query is timed on each in turn, so that they meet the same noise."""
    with ExitStack() as stack:
        catalogs = [made_up_catalog(tools, size) for size in SIZES]
        portals = [stack.enter_context(portal_with(catalog)) for catalog in catalogs]
        portals.append(stack.enter_context(portal_with(catalogs[-1], catalogs[-1])))
        for portal in portals:
            wait_for_embeddings(portal)
        embedder = bare_embedder()
        agents = [portal.agent("/mcp/all") for portal in portals]
        runs = [lambda query: embedder.embed([query])]
        runs += [
            lambda query, agent=agent: agent.say("search_tools", query=query) for agent in agents
        ]
        times = [[] for _ in runs]
        for query, _ in random.Random(7).sample(queries, TIMED_QUERIES):
            for run, taken in zip(runs, times, strict=True):
                started = time.perf_counter()
                run(query)
                taken.append(1000 * (time.perf_counter() - started))
        notices = [
            agent.call("search_tools", query="weather")["structuredContent"].get("notice")
            for agent in agents
        ]
        assert not any("keywords" in str(notice) for notice in notices), notices
        bare, small, large, with_examples = map(median, times)
        report(
            "median ms", f"embedding {bare:.1f}; search of 500 {small:.1f}; of 10,000 {large:.1f}"
        )
        report(
            "10,000 tools",
            f"{large / small:.2f} times 500 tools; {large / bare:.2f} times the embedding",
        )
        report("10,000 with examples", f"{with_examples:.1f} ms: {with_examples / large:.2f} times")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data_sets", type=Path)
    parser.add_argument("--only", choices=["quality", "speed"])
    parser.add_argument("--mode", choices=["embedded", "production"])
    options = parser.parse_args()
    sets = {name: load(options.data_sets / name) for name in SETS}
    for mode in [options.mode] if options.mode else ["embedded", "production"]:

        def report(what, figures, mode=mode):
            print(f"{mode:10}  {what:34}  {figures}", flush=True)

        with ExitStack() as stack:
            scratch = plugin.isolate(stack)
            if mode == "production":
                plugin.start_services(stack, scratch)
            for name in SETS if options.only != "speed" else ():
                quality(report, name, *sets[name])
            if options.only != "quality":
                speed(
                    report,
                    *([each for pair in sets.values() for each in pair[part]] for part in (0, 1)),
                )


if __name__ == "__main__":
    main()
