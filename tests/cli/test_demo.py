import subprocess
import sys

from tests.support.data import ROOT


def test_the_demo_shows_a_pruned_conversation_a_resolved_alias_and_a_replay(tmp_path):
    demo = [sys.executable, ROOT / "examples" / "demo.py"]
    done = subprocess.run(demo, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0
    assert all(line.startswith(("reading", "replaying")) for line in done.stderr.splitlines())
    assert "8 → 6" in done.stdout
    assert "my-openai:agent → " in done.stdout
    assert "STUMBLES" in done.stdout
    assert "Recommended budget: " in done.stdout
