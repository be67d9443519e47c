"""The benchmarks still run. Nothing here depends on how long they take."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def benchmark(name, model, arguments):
    command = [
        sys.executable,
        Path(__file__).parent / "benchmarks" / name,
        "--model",
        model,
        *arguments.split(),
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [line.split() for line in done.stdout.splitlines()[2:]]


def test_speed_has_every_row(model):
    lines = benchmark(
        "speed.py",
        model,
        "--tokens 500 --chart-tokens 1 --sizes 0.001M 0.002M --trees 9 --lines 9 --repeats 1",
    )
    rows = "exact parse refine realfake student lines urnng urnng-650 cfg pcfg batching shard shard-all"
    rows += " cky evaluate help"
    assert {line[0] for line in lines if "ctdist" in line} == set(rows.split())


def test_agreement_starts_from_its_reference(model):
    first, *others = benchmark("agreement.py", model, "--max-words 8 --bonuses 0")
    assert first[1:3] + first[4:] == ["fp32", "exact", "+0.00", "(0.00)", "100.0%", "1.00"]
    assert len(others) == 3
