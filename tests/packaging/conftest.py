import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.sync_version import read_version
from tests.packaging.company import GO_MODULE, JAVA_GROUP, NPM_SCOPE, VERSION
from tests.support.data import ROOT


def run_in(folder, *words, **variables):
    """Run a program that must succeed, and give its output."""
    env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "CALLPREP_"))}
    done = subprocess.run(words, cwd=folder, env=env | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def run(tmp_path):
    """Run a program in an empty folder."""
    return lambda *words, **variables: run_in(tmp_path, *words, **variables)


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """What `make dist` builds under a company's names, after a change to the one version."""
    typescript = Path("client/typescript")
    run_in(ROOT / typescript, "make", "node_modules/.package-lock.json")
    copy = tmp_path_factory.mktemp("checkout")
    skipped = shutil.ignore_patterns(".*", "node_modules", "bin", "dist", "target")
    shutil.copytree(ROOT, copy, ignore=skipped, dirs_exist_ok=True)
    (copy / typescript / "node_modules").symlink_to(ROOT / typescript / "node_modules")
    project = copy / "pyproject.toml"
    project.write_text(project.read_text().replace(f'"{read_version(ROOT)}"', f'"{VERSION}"', 1))

    this_python = ["--assume-old=.venv/ready", f"BIN={Path(sys.executable).parent}"]
    names = [f"NPM_SCOPE={NPM_SCOPE}", f"JAVA_GROUP={JAVA_GROUP}", f"GO_MODULE={GO_MODULE}"]
    run_in(copy, "make", "dist", *this_python, *names)
    return copy / "dist"
