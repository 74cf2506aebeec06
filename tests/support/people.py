"""Teams and their members, made as people make them."""

import html
import re
import secrets
from contextlib import ExitStack

from tests.support.bench import PASSWORD, BenchClient, form_headers


def find_in_page(pattern, page):
    match = re.search(pattern, page.text, re.DOTALL)
    assert match, page.text
    return html.unescape(match[1])


def hidden_fields(page):
    pairs = re.findall(r'<input type="hidden" name="([\w-]+)"(?: value="([^"]*)")?', page.text)
    return {name: html.unescape(value) for name, value in pairs}


class Person:
    """A browser without JavaScript."""

    def __init__(self, client, name=""):
        self.client, self.name = client, name

    def get(self, path, **options):
        return self.client.get(path, **options)

    def request(self, method, path, **options):
        if "csrftoken" not in self.client.cookies:
            self.client.get("/login")
        headers = form_headers(self.client)
        return self.client.request(method, path, headers=headers, **options)

    def post(self, path, form=None, **options):
        return self.request("POST", path, data=form, **options)

    def submit(self, path, form):
        """Send a form as a browser does. It needs its page's hidden fields."""
        headers = {"Accept": "text/html", "Origin": form_headers(self.client)["Origin"]}
        return self.client.post(path, data=form, headers=headers, follow_redirects=False)

    def sign_in(self, name, password=PASSWORD):
        return self.post("/login", {"username": name, "password": password})

    def new_key(self, path="/account", **form):
        page = self.post(path, {"name": "mine", "tools": "route:* bundle:*", **form})
        return find_in_page(r'id="new-key">(.*?)<', page)

    def invite(self, team, role="tester"):
        page = self.post(f"/teams/{team}/invitations", {"note": "someone", "role": role})
        return find_in_page(r'id="new-link">(.*?)<', page)

    @property
    def bench(self):
        return BenchClient(self.client)

    @property
    def cookie(self):
        return {"Cookie": f"sessionid={self.client.cookies['sessionid']}"}


class People(ExitStack):
    def __init__(self, portal):
        super().__init__()
        self.portal = portal
        self.admin = Person(self.enter_context(portal.signed_in()), "admin")

    def visitor(self):
        return Person(self.enter_context(self.portal.browser()))

    def team(self, name, **fields):
        return self.portal.ok("POST", "teams", {"name": name, **fields})

    def member(self, team, role="tester"):
        person = self.visitor()
        person.name = f"{role}-{secrets.token_hex(3)}"
        form = {"username": person.name, "password1": PASSWORD, "password2": PASSWORD}
        assert "You are in the team" in person.post(self.admin.invite(team, role), form).text
        return person

    def set_role(self, team, person, role):
        change = {"role": role, "add": ""} if role else {"remove": ""}
        self.admin.post(f"/teams/{team}/members", {"username": person.name, **change})

    def disable(self, person, **fields):
        [user] = self.portal.sql(f"SELECT id FROM auth_user WHERE username = '{person.name}'")
        page = self.admin.post(
            f"/admin/auth/user/{user['id']}/change/", {"username": person.name, **fields}
        )
        assert "changed successfully" in page.text
