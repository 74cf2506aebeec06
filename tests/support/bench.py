"""The bench's pages over plain HTTP."""

import html
import json
import re
from contextlib import contextmanager

from tests.support.waiting import eventually, read_until

PASSWORD = "a password for tests"


def form_headers(client):
    origin = f"{client.base_url.scheme}://{client.base_url.netloc.decode()}"
    return {"X-CSRFToken": client.cookies["csrftoken"], "Origin": origin}


class BenchClient:
    def __init__(self, client):
        self.client = client
        client.get("/bench/")

    def get(self, path, **query):
        return self.client.get(f"/bench/{path}", params=query or None)

    def post(self, path, form=None, **query):
        headers = form_headers(self.client) | {"HX-Request": "true"}
        response = self.client.post(f"/bench/{path}", params=query, data=form, headers=headers)
        assert response.is_success or "HX-Retarget" in response.headers, response.text
        return response

    def ended(self, response):
        """The page of the run that a request started, once it has ended. Else the answer itself."""
        if (run := re.search(r'data-run="([^"]+)"', response.text)) is None:
            return response.text
        url = response.url.join(run[1])
        return read_until(
            lambda: self.client.get(url).text, lambda page: 'data-phase="ended"' in page
        )

    def send(self, name, arguments, confirmed="", panel="tools", **query):
        form = {"raw": json.dumps(arguments), "confirmed": confirmed}
        return text_in(self.ended(self.post("form/send", form, panel=panel, name=name, **query)))

    def as_app(self, bundle_id, method, params):
        """Make a request as the page does for an app, and wait for its outcome."""
        options = {"headers": form_headers(self.client)}
        message = {"method": method, "params": params}
        url = f"/bench/apps/request?bundle={bundle_id}"
        answer = self.client.post(url, json=message, **options).json()
        if "run" not in answer:
            return answer
        response = read_until(
            lambda: self.client.post(answer["outcomeUrl"], **options), lambda each: each.is_success
        )
        return response.json()

    def console(self, payload, form=None, **query):
        payload = payload if isinstance(payload, str) else json.dumps(payload)
        response = self.post("console/send", {"payload": payload, **(form or {})}, **query)
        return text_in(self.ended(response))

    def curl(self, name, arguments, panel="tools", **query):
        form = {"raw": json.dumps(arguments)}
        page = self.post("form/curl", form, panel=panel, name=name, **query).text
        return html.unescape(re.search(r"<code>(.*?)</code>", page, re.DOTALL)[1])

    def set_variables(self, plain=None, secret=None, name="test", **query):
        rows = [(*pair, "plain") for pair in (plain or {}).items()]
        rows += [(*pair, "secret") for pair in (secret or {}).items()]
        columns = zip(
            ("variable", "value", "kind"), map(list, zip(*rows, strict=True)), strict=True
        )
        return self.post("variables/save", {"name": name, **dict(columns)}, **query)

    def new_tab(self, **query):
        return re.search(r"tab=(\d+)", self.post("tabs/new", **query).headers["HX-Trigger"])[1]

    def states(self):
        return {tab: each["state"] for tab, each in self.get("tabs/states").json().items()}

    def connect(self, tab=None, **settings):
        """Returns the tab and the text of its page, once it has connected or failed."""
        tab = tab or self.new_tab()
        transport = "stdio" if "command" in settings else "streamable-http"
        form = {name.replace("_", "-"): value for name, value in settings.items()}
        if refusal := self.post("tabs/connect", {"transport": transport, **form}, tab=tab).text:
            return tab, text_in(refusal)
        eventually(lambda: self.states()[tab] != "connecting")
        return tab, text_in(self.get("tools", tab=tab).text)


def text_in(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())


@contextmanager
def admin_bench(portal):
    with portal.signed_in() as client:
        bench = BenchClient(client)
        yield bench
        for tab in bench.states():
            bench.post("tabs/close", tab=tab)
    for table in ("environment", "savedconnection"):
        portal.sql(f"DELETE FROM testbench_{table}")
