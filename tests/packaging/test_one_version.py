"""The root's pyproject.toml is the one source of the version."""

import re

from scripts.sync_version import outdated_files, read_version
from tests.support.data import ROOT


def test_every_file_states_the_same_version():
    outdated = list(outdated_files(ROOT, read_version(ROOT)))
    assert outdated == [], "run `python scripts/sync_version.py`"


def test_a_new_version_reaches_every_manifest_and_no_dependency():
    changed = outdated_files(ROOT, "9.87.6")
    counts = {
        str(path.relative_to(ROOT)): len(re.findall(r"9\.87\.6", text))
        for path, text in changed.items()
        if path.suffix != ".md"
    }
    assert counts == {
        "client/python/pyproject.toml": 1,
        "client/typescript/package.json": 1,
        "client/typescript/package-lock.json": 2,
        "client/java/pom.xml": 1,
        "client/java/example/pom.xml": 2,
        "deploy/kubernetes/kustomization.yaml": 1,
    }
