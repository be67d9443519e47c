"""`ctdist report`, and the analyses that it shares with `evaluate`."""

import json
import shutil
from collections import Counter
from itertools import combinations
from pathlib import Path

import nltk
import numpy as np
import pytest
import yaml
from jobs import Job, column
from test_pipeline import RECIPE

from ctdist.evaluation import analysis
from ctdist.evaluation.baselines import baseline_spans
from ctdist.evaluation.protocol import read_gold, sentence_f1
from ctdist.options import SAMPLE_TREES
from ctdist.parsing.rules import Rules
from ctdist.report import single_tests

GOLD = """( (S (NP-SBJ-1 (PRP They)) (VP (VBP are) (VP=2 (VBG going) (PRT (RP up))
(PP-DIR (IN to) (NP (DT the) (NN hill))))) (. .)) )
(ROOT (S (NP (PRP He)) (VP (VBD left) (NP (CD two) (NNS cars) (-NONE- *))) (. .)))
"""
PREDICTED = [
    "(S (NP They are) (VP going (ADVP (T up)) (NP to (NP the hill))) .)",
    "(S (NP He left) (NP two cars) .)",
]


def test_evaluate_gives_recall_crossing_and_labelled_scores(ctdist, tmp_path):
    (tmp_path / "gold").write_text(GOLD)
    (tmp_path / "pred").write_text("\n".join(PREDICTED))
    command = ["evaluate", "--gold", tmp_path / "gold", "--details", "--pred", tmp_path / "pred"]
    found = json.loads(ctdist(*command, "--json"))
    assert found["recall"] == {
        "NP": {"recall": 100, "spans": 2},
        "VP": {"recall": pytest.approx(100 / 3), "spans": 3},
        "PP": {"recall": 100, "spans": 1},
    }
    assert found["crossing"] == [
        {"tags": "PRP VBD/P/Z", "count": 2, "share": 100, "example": "[They are] going up"}
    ]
    # Of 9 predicted and 11 gold nodes, both roots match, two noun phrases, a verb phrase and the particle.
    assert found["labelled"] == pytest.approx({"precision": 600 / 9, "recall": 600 / 11, "f1": 60})
    assert "labelled precision 66.67, recall 54.55" in ctdist(*command)
    (tmp_path / "pred").write_text("(X They are going up to the hill)\n(X He left two cars)")
    assert json.loads(ctdist(*command, "--json"))["labelled"] is None


def test_the_interval_is_near_the_normal_one_and_lengths_average_to_the_whole():
    parses = [(gold, baseline_spans("right", gold)) for gold in read_gold([SAMPLE_TREES])]
    scores = np.array([sentence_f1(*parse) for parse in parses])
    normal = scores.mean() + np.array([-1.96, 1.96]) * scores.std() / len(scores) ** 0.5
    assert analysis.interval(parses) == pytest.approx(normal, abs=0.4)
    bands = analysis.by_length(parses).values()
    assert sum(band["sentence_f1"] * band["sentences"] for band in bands) == pytest.approx(scores.sum())


def test_with_every_span_sampled_the_tests_table_is_exact(tmp_path):
    class Shortness:
        def log_odds(self, sentences):
            return np.array([4.5 - len(words) for words in sentences])

    (tmp_path / "gold").write_text(GOLD)
    gold = read_gold([str(tmp_path / "gold")])
    table = single_tests.table(Shortness(), Rules("it,B"), single_tests.sample(gold, 99))
    counts = Counter(
        (span in one.spans, one.length - (span[1] - span[0]) + 1 <= 4)
        for one in gold
        for span in combinations(range(one.length + 1), 2)
        if 1 < span[1] - span[0] < one.length
    )
    right, wrong, missed = counts[True, True], counts[False, True], counts[True, False]
    assert table["f1"]["it"] == pytest.approx(200 * right / (2 * right + wrong + missed))
    assert table["labels"]["NP"]["passed"]["it"] == 50
    assert table["labels"]["VP"]["passed"]["B"] == pytest.approx(100 / 3)
    assert len(single_tests.sample(read_gold([SAMPLE_TREES]), 3)["not a phrase"][1]) == 12


@pytest.fixture(scope="module")
def run(tmp_path_factory, model, text):
    folder = tmp_path_factory.mktemp("report")
    (folder / "recipe.yaml").write_text(yaml.safe_dump(RECIPE | {"evaluate": {"max_words": 9, "spans": 3}}))
    gold = shutil.copy(SAMPLE_TREES, folder / "gold.mrg")
    Path(gold).write_text("".join(Path(gold).read_text().splitlines(True)[:60]))
    given = ["--realfake.encoder", model, "--corpus", text, "--gold", gold]
    Job("run", "--config", folder / "recipe.yaml", *given, "--out", folder / "run").finish()
    return folder / "run"


def figures(run):
    return json.loads((run / "report.json").read_text())


def test_a_run_ends_with_a_report_of_the_figures_that_evaluate_gives(ctdist, run):
    report = figures(run)
    parsers = {row["name"]: row for row in report["parsers"]}
    assert list(parsers)[2:5] == ["right-branching", "real/fake", "refined"] and list(parsers)[-1] == "oracle"
    gold = ["--gold", run.parent / "gold.mrg", "--max-words", 9, "--details", "--json"]
    for name, given in {
        "student": ["--pred", run / "trees/student.txt"],
        "oracle": ["--baseline", "oracle"],
    }.items():
        expected = json.loads(ctdist("evaluate", *gold, *given))
        assert all(parsers[name][key] == expected[key] for key in ("sentence_f1", "corpus_f1", "recall"))
    both = [parsers[name]["sentence_f1"] for name in ("refined", "refined 1")]
    assert report["restarts"][0] == pytest.approx(
        {"name": "refined", "mean": sum(both) / 2, "best": max(both), "worst": min(both), "restarts": 2}
    )
    assert [judge["name"] for judge in report["tests"]] == ["real/fake", "refined"]
    assert list(report["crossing"][0]["stages"]) == ["real/fake", "refined", "first student", "student"]
    curves = {(curve["stage"], curve["name"]): curve["points"] for curve in report["curves"]}
    assert [value for _, value in curves["refined 1", "loss"]] == column(run / "refine-1", "loss")
    for example in report["examples"]:
        assert len(example["trees"]) == 5
        assert {" ".join(nltk.Tree.fromstring(tree).leaves()) for tree in example["trees"].values()} == {
            example["text"]
        }


def test_the_command_writes_the_same_report_without_parsing_again(ctdist, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("report.*"))
    ctdist("report", copy, "--spans", 3)
    assert "Computing" not in ctdist.log
    assert (copy / "report.html").read_bytes() == (run / "report.html").read_bytes()


def test_other_gold_gets_its_own_trees_and_lost_gold_leaves_the_rest(ctdist, refused, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    (tmp_path / "gold").write_text(GOLD)
    ctdist("report", copy, "--gold", tmp_path / "gold", "--spans", 0)
    assert {row["sentences"] for row in figures(copy)["parsers"]} == {2}
    config = copy / "config.yaml"
    config.write_text(config.read_text().replace("gold.mrg", "gone.mrg"))
    assert "name it with --gold" in refused("report", copy) and figures(copy)["gold"]
    (copy / "report.json").unlink()
    ctdist("report", copy)
    assert "name it with --gold" in ctdist.log
    report = figures(copy)
    assert report["gold"] is None and "parsers" not in report and report["curves"] == figures(run)["curves"]
    assert list(report["examples"][0]["trees"]) == ["real/fake", "refined", "first student", "student"]


def test_one_stage_has_a_report_even_before_it_ends(ctdist, refused, run, tmp_path):
    stage = shutil.copytree(run / "student", tmp_path / "student")
    (tmp_path / "gold").write_text(GOLD)
    ctdist("report", stage, "--gold", tmp_path / "gold")
    assert [row["name"] for row in figures(stage)["parsers"]][3:] == ["student", "oracle"]
    shutil.rmtree(stage / "model")
    with (stage / "metrics.jsonl").open("a") as file:
        file.write('{"step": 3, "lo')
    ctdist("report", stage)
    assert [len(curve["points"]) for curve in figures(stage)["curves"]] == [2]
    assert "is not a run" in refused("report", tmp_path)


def test_a_slurm_pipelines_runs_are_its_restarts(ctdist, model, text, tmp_path):
    command = "run --realfake.steps 1 --refine.steps 1 --evaluate.max-words 7 --evaluate.spans 0".split()
    command += ["--corpus", text, "--realfake.encoder", model]
    ctdist(*command, "--until", "realfake", "--out", tmp_path / "judge")
    for seed in range(2):
        given = ["--model", tmp_path / "judge", "--seed", seed, "--until", "refine"]
        ctdist(*command, *given, "--out", tmp_path / f"restart-{seed}")
    ctdist("report", tmp_path, "--spans", 2)
    report = figures(tmp_path)
    assert [(row["name"], row["restarts"]) for row in report["restarts"]] == [("refined", 2)]
    assert {"real/fake", "refined", "refined (restart 1)"} < {row["name"] for row in report["parsers"]}
    assert len(report["tests"]) == 2
