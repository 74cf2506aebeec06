"""scripts/run and scripts/stack."""

import os
import tempfile

import pytest

from tests.support.commands import ROOT
from tests.support.databases import embedded_environment, migrated_sqlite
from tests.support.demo import assert_demo_works

pytestmark = pytest.mark.slow


def test_the_run_script_of_each_mode_serves_the_demo(new_unmigrated_portal, tmp_path):
    portal = new_unmigrated_portal()
    script = "stack" if portal.is_production else "run"
    # Either script's database is migrated from nothing. The one that is backed up need not be.
    prepare = migrated_sqlite if script == "stack" else embedded_environment
    portal.env = prepare(tmp_path / "data")
    portal.env.pop("PORTAL_SECRET_KEY", None)
    # PostgreSQL runs as another user under root, and must be able to enter its folder.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        (tmp_path / "data").mkdir(exist_ok=True)
        (tmp_path / "data" / "stack-location").write_text(folder)
        restore = []
        key = portal.run("key", "create", "embedded").stdout.strip()
        if script == "stack":
            restore = ["--restore", tmp_path / "portal.gz"]
            backup = portal.run("backup", restore[1])
            assert "secret-key" in backup.stdout
            assert "database of scripts/stack, start it" in backup.stderr
            (tmp_path / "data" / "portal.sqlite3").unlink()
        portal.launch(ROOT / "scripts" / script, *restore, "--demo", "--port", "0")
        assert_demo_works(portal)
        assert portal.agent(key=key).tools()
        assert (tmp_path / "data" / "portal.sqlite3").exists() == (script == "run")
        if script == "stack":
            # The next command would otherwise migrate an embedded database from nothing.
            migrated_sqlite(tmp_path / "data")
        assert ("stack.env" in portal.run("export").stderr) == (script == "stack")
        assert portal.stop() == [0]
    assert not (tmp_path / "data" / "stack.env").exists()
