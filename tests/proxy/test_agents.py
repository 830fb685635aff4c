"""Real coding agents, each with nothing but loopback, an empty home and a dummy key."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.proxy.real_agents import AGENTS
from tests.support.data import ROOT

OFFLINE = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


@pytest.mark.agents
@pytest.mark.parametrize("name", AGENTS)
def test_a_long_task_fits(name, tmp_path):
    if subprocess.run([*OFFLINE, "true"]).returncode:
        pytest.skip("this machine gives no network namespace, and an agent must not go online")
    own = ROOT / ".tools" / "agents" / name / "node_modules" / ".bin"
    assert (own / name).exists(), "run `make test-agents`, which installs it"
    path = f"PATH={own}:{Path(shutil.which('node')).parent}:/usr/bin:/bin"
    script = [sys.executable, "-m", "tests.proxy.real_agents", name]
    subprocess.run([*OFFLINE, "env", "-i", f"HOME={tmp_path}", path, *script], cwd=ROOT, check=True)
