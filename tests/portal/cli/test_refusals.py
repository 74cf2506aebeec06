"""Commands that cannot run say why."""

import pytest

from tests.support.processes import reserved_port


@pytest.mark.once
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["serve", "--port", "PORT"], "is already in use"),
        (["serve", "--host", "0.0.0.0"], "Set PORTAL_PUBLIC_URL"),
        (["worker"], "needs DATABASE_URL"),
        (["login-link", "nobody"], "no active user named 'nobody'"),
    ],
)
def test_a_command_that_cannot_run_says_why_in_one_line(portal, arguments, cause):
    result = portal.run(*(word.replace("PORT", str(portal.port)) for word in arguments))
    [line] = result.stderr.splitlines()
    assert (result.returncode, result.stdout, cause in line) == (1, "", True)


@pytest.mark.once
def test_a_bad_scope_makes_no_key(portal):
    result = portal.run("key", "create", "typo", "--scope", "routes")
    assert (result.returncode, result.stdout, "--scope" in result.stderr) == (2, "", True)
    assert "typo" not in portal.api("GET", "keys").text


@pytest.mark.once
def test_a_database_that_is_not_there_is_named(new_portal):
    absent = f"127.0.0.1:{reserved_port()}"
    portal = new_portal(
        DATABASE_URL=f"postgresql://{absent}/x",
        REDIS_URL=f"redis://{absent}",
        PORTAL_SECRET_KEY="a secret key for this test alone",
    )
    [line] = portal.run("serve", "--port", "0").stderr.splitlines()
    assert line.startswith("Error: DATABASE_URL: ")


@pytest.mark.once
@pytest.mark.slow
def test_secrets_open_only_with_their_key_or_an_old_one(new_portal):
    assert new_portal(PORTAL_SECRET_KEY="a" * 40).run("login-link").returncode == 0
    assert (
        "PORTAL_OLD_SECRET_KEYS" in new_portal(PORTAL_SECRET_KEY="b" * 40).run("login-link").stderr
    )
    rotated = new_portal(
        PORTAL_SECRET_KEY="b" * 40, PORTAL_OLD_SECRET_KEYS=f"{'c' * 40},{'a' * 40}"
    )
    assert rotated.run("login-link").returncode == 0
