"""The portals' databases. A company is seeded once, and each run works on a copy."""

import hashlib
import json
import os
import secrets
import shutil
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from scripts import services
from tests.benchmarks.scale.report import say
from tests.benchmarks.scale.seeding import SCRIPTS
from tests.support import databases
from tests.support.portals import RunningPortal

# After this, a kept company's records no longer fill the charts, and it is seeded anew.
KEPT_SECONDS = 12 * 3600
RUN_SCRIPT = "import json, runpy; runpy.run_path({script!r})['seed'](json.load(open({plan!r})))"


def read_or_make_identity(folder):
    """The upstream's port and the salt of all secrets, which kept companies depend on."""
    path = folder / "identity.json"
    if not path.exists():
        path.touch(mode=0o600)
        path.write_text(json.dumps({"port": services.free_port(), "salt": secrets.token_hex(32)}))
    identity = json.loads(path.read_text())
    return identity["port"], identity["salt"]


class Storage(ExitStack):
    """Makes portals, not yet started, on one kind of database."""

    def __init__(self, database, kept_folder, scratch, secret_key):
        super().__init__()
        self.is_postgresql = database == "postgresql"
        self._seeds = kept_folder / f"{database}-companies"
        self._seeds.mkdir(mode=0o700, exist_ok=True)
        self._cluster = kept_folder / "postgresql"
        self._scratch = scratch
        self._secret_key = secret_key

    def __enter__(self):
        if self.is_postgresql:
            redis = services.redis_server(self._scratch / "redis")
            os.environ["DATABASE_URL"] = self.enter_context(services.postgresql(self._cluster))
            self.callback(os.environ.pop, "DATABASE_URL")
            self._redis_url = self.enter_context(redis)
        return self

    def empty_portal(self, program):
        folder, database = self._new_place()
        self._create_database(database)
        return self._portal(folder, database, program)

    def company_portal(self, company, program, scripts=SCRIPTS):
        seed_folder, seed_database = self._seeded(company, program, scripts)
        folder, database = self._new_place()
        if self.is_postgresql:
            self._create_database(database, f"TEMPLATE {seed_database} STRATEGY FILE_COPY")
        else:
            shutil.copytree(seed_folder / "data", folder / "data")
        # Or the copy would be written out in the middle of a measurement.
        os.sync()
        portal = self._portal(folder, database, program)
        portal.admin_key = company.admin_key
        return portal

    def _new_place(self):
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        database = f"run_{secrets.token_hex(4)}"
        if self.is_postgresql:
            self.callback(databases.drop_database, database)
        return folder, database

    def _create_database(self, name, options=""):
        if self.is_postgresql:
            databases.drop_database(name)
            databases.administer(f"CREATE DATABASE {name} {options}")

    def _portal(self, folder, database, program):
        env = os.environ | {
            "PORTAL_DATA_DIR": str(folder / "data"),
            "PORTAL_SECRET_KEY": self._secret_key,
        }
        if self.is_postgresql:
            env |= {"DATABASE_URL": databases.database_url(database), "REDIS_URL": self._redis_url}
        return RunningPortal(folder, env, (program,))

    def _seeded(self, company, program, scripts):
        """Seed the company unless it is kept, and return its folder and its database's name."""
        plan = json.dumps(company.plan())
        configuration = json.dumps(company.configuration())
        recipe = [plan, configuration, *(script.read_text() for script in scripts)]
        digest = hashlib.sha256(repr(recipe).encode()).hexdigest()
        database = f"{company.name}_{digest[:8]}"
        folder = self._seeds / database
        complete = folder / "complete"
        if complete.exists() and time.time() - complete.stat().st_mtime < KEPT_SECONDS:
            with self._portal(folder, database, program) as portal:
                portal.output_of("manage", "migrate", "--skip-checks")
            return folder, database
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self._create_database(database)
        (folder / "plan.json").write_text(plan)
        (folder / "configuration.json").write_text(configuration)
        with self._portal(folder, database, program) as portal:
            portal.output_of("import", "configuration.json")
            for script in scripts:
                say(f"Seeding the {company.name} company's {script.stem}")
                code = RUN_SCRIPT.format(script=str(script), plan="plan.json")
                portal.output_of("manage", "shell", "--no-imports", "-c", code)
        complete.touch()
        return folder, database
