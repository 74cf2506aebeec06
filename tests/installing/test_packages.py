"""The portal as it is installed from a wheel or from git."""

import shutil
import subprocess
import sys

import pytest

from tests.support.commands import ROOT
from tests.support.demo import assert_demo_works
from tests.support.requirements import skip_or_fail

pytestmark = pytest.mark.slow


def uv(*arguments):
    command = [sys.executable, "-m", "uv", "--quiet", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if "Failed to fetch" in result.stderr:
        skip_or_fail(f"Packages cannot be fetched: {result.stderr}")
    assert result.returncode == 0, result.stderr


def wheel(folder):
    uv("build", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """Of the working tree as it stands, committed or not."""
    git = ["git", "--git-dir", folder / "repo.git", "--work-tree", ROOT]
    identity = [
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    ]
    subprocess.run(["git", "init", "--quiet", "--bare", folder / "repo.git"], check=True)
    subprocess.run([*git, "add", "."], check=True, cwd=ROOT)
    subprocess.run([*git, *identity, "commit", "--quiet", "--message", "Test"], check=True)
    return f"git+{(folder / 'repo.git').as_uri()}"


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """Shared, so that the libraries are unpacked and compiled only once."""
    folder = tmp_path_factory.mktemp("venv")
    uv("venv", "--python", sys.executable, folder)
    yield folder
    shutil.rmtree(folder)


@pytest.mark.timeout(400)
@pytest.mark.once
@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_works_when_installed_outside_the_checkout(new_portal, venv, tmp_path, source):
    # --exact removes whatever this source does not ask for.
    options = ["--exact", "--reinstall-package", "toolwharf", "--python", venv]
    uv("pip", "install", *options, "--constraint", ROOT / "constraints.txt", source(tmp_path))
    portal = new_portal()
    portal.launch(venv / "bin" / "toolwharf", "serve", "--demo", "--port", "0")
    assert_demo_works(portal)
