"""One run on one database. It starts each site when a part first needs it."""

import secrets
from contextlib import ExitStack
from functools import cached_property

from tests.benchmarks.scale.company import Caller, Company
from tests.benchmarks.scale.report import say
from tests.benchmarks.scale.sites import Site, wait_until_quiet
from tests.support.portals import TOOLWHARF

LARGE_FACTOR = 10


class Run(ExitStack):
    def __init__(self, options, storage, report, upstream_origin, salt):
        super().__init__()
        self.options = options
        self.storage = storage
        self.report = report
        self._upstream_origin = upstream_origin
        self._salt = salt
        self.companies = [
            self.new_company("small", options.scale),
            self.new_company("large", options.scale * LARGE_FACTOR),
        ]

    def new_company(self, name, scale):
        return Company(name, scale, self._upstream_origin, self._salt)

    @cached_property
    def sites(self):
        """The small company's and the large one's."""
        sites = [
            self.enter_context(Site(self.storage.company_portal(company, TOOLWHARF), company))
            for company in self.companies
        ]
        return [site.start() for site in sites]

    def connected_sites(self):
        for site in self.sites:
            if unconnected := site.company.callers[len(site.streams) :]:
                say(f"Opening {len(unconnected):,} streams at the {site.name} portal")
                site.connect(unconnected)
                wait_until_quiet(site)
        return self.sites

    def empty_site(self, stack):
        """Start a portal with one bundle, one route and one key, and the model loaded."""
        company = self.new_company("empty", 0)
        portal = self.storage.empty_portal(TOOLWHARF)
        site = stack.enter_context(Site(portal, company))
        portal.start(worker=False)
        site.start_worker()
        bundle_id = "sample-1"
        # Like a company's bundles, it has a secret that is looked for in every reply.
        secret = secrets.token_hex(20)
        portal.add_bundle(bundle_id, kind="mcp", url=company.url_of(bundle_id), apiKey=secret)
        portal.add_route("sample", bundle_id)
        key = portal.new_key("route:sample")
        company.bundles = [bundle_id]
        company.callers = [Caller("the one key", "team key", key, "sample", [bundle_id])]
        portal.wait_until_embedded()
        site.load_model()
        return site

    def check(self):
        for site in vars(self).get("sites", []):
            site.check()
