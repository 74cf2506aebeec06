"""Directories that are put together in memory."""

from dataclasses import replace

from registry.directory.published import Directory, PublishedBundle, PublishedRoute
from registry.sources.base import Item
from registry.sources.spec import BundleSpec
from tests.servers.scripted import tool


def bundle_of(bundle_id, *names, title=""):
    tools = tuple(
        Item(name, f"{bundle_id}__{name}", tool(name), row_id=hash((bundle_id, name)))
        for name in names
    )
    prompts = (Item("p", f"{bundle_id}__p", {"name": "p"}),)
    return PublishedBundle(BundleSpec(bundle_id, "mcp"), tools=tools, prompts=prompts, title=title)


class Directories:
    """Changes its directory as a load does: what a change does not touch stays the same object."""

    def __init__(self):
        self.current = Directory()

    async def fresh(self):
        return self.current

    def change(self, **members):
        generation = self.current.generation + 1
        members = {"changed_callers": frozenset()} | members
        self.current = replace(self.current, generation=generation, **members)

    def put_bundle(self, bundle):
        routes = dict(self.current.routes)
        for key, route in routes.items():
            if earlier := route.selections.get(bundle.id):
                selection = replace(earlier, bundle=bundle, built={})
                selections = route.selections | {bundle.id: selection}
                routes[key] = replace(route, selections=selections, built={})
        self.change(bundles=self.current.bundles | {bundle.id: bundle}, routes=routes)

    def put_route(self, key, *selections, **members):
        route = PublishedRoute(key, {each.bundle.id: each for each in selections}, **members)
        self.change(routes=self.current.routes | {key: route})
