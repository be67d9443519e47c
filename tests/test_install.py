"""The package as users get it: outside the checkout, from a wheel or a git URL."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

pytestmark = pytest.mark.slow


def install(requirement, folder):
    """Returns a function that runs the installed command from `folder`."""
    target = folder / "site"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", target, requirement],
        check=True,
    )
    environment = os.environ | {"PYTHONPATH": str(target)}
    return lambda *arguments: subprocess.check_output(
        [target / "bin/ctdist", *arguments], cwd=folder, env=environment, text=True
    )


def test_the_quickstart_from_a_wheel_beats_right_branching(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
    install(next(tmp_path.glob("*.whl")), tmp_path)("run", "--out", "run")
    assert str(tmp_path / "site") in (tmp_path / "run/config.yaml").read_text()
    records = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
    f1 = {record["parser"]: record["sentence_f1"] for record in records if record["stage"] == "evaluate"}
    assert min(f1["refined"], f1["student"]) > f1["right-branching"] + 5


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_a_git_url_brings_the_recipes_and_the_sample(tmp_path, model):
    ctdist = install(f"git+{ROOT.resolve().as_uri()}", tmp_path)
    steps = "--realfake.steps 2 --refine.steps 1 --distill.steps 2".split()
    report = ctdist("run", "--out", "run", "--realfake.encoder", model, *steps)
    assert "right-branching" in report
    assert str(tmp_path / "site") in (tmp_path / "run/config.yaml").read_text()
