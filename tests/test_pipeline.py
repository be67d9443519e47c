"""`ctdist run` with restarts and students."""

import shutil
from pathlib import Path

import pytest
import yaml
from jobs import Job, column
from test_cli import leaves

from ctdist.arguments import parse_options
from ctdist.folders import bundled
from ctdist.options import SAMPLE_TREES, RunOptions
from ctdist.parsing.rules import Rules

RECIPE = {
    "until": "distill",
    "restarts": 2,
    "precision": "fp32",
    "tests": "coordination,it",
    "punctuation_penalty": 0.1,
    "realfake": {"steps": 1},
    "refine": {"steps": 2, "batch_size": 2, "learning_rate": 0.01},
    "teach": {"judge_sentences": 6, "student_sentences": 20},
    "distill": {"steps": 2},
    "evaluate": {"max_words": 8},
}


@pytest.fixture(scope="module")
def command(tmp_path_factory, model, text):
    recipe = tmp_path_factory.mktemp("recipe") / "recipe.yaml"
    recipe.write_text(yaml.safe_dump(RECIPE))
    return ["run", "--config", recipe, "--realfake.encoder", model, "--corpus", text]


@pytest.fixture(scope="module")
def whole(command, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    return out, Job(*command, "--out", out).finish().out


def rows(report):
    lines = report.partition("sentences\n")[2].splitlines()
    return [line.rsplit(None, 3)[0] for line in lines]


def content(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_restarts_vote_and_the_last_student_is_the_model(ctdist, whole):
    out, report = whole
    assert rows(report) == [
        "right-branching", "real/fake", "refined", "refined 1", "refined, vote",
        "first student", "first student 1", "first student, vote", "student",
    ]  # fmt: skip
    assert content(out / "model") == content(out / "student/model")
    assert column(out / "refine", "loss") != column(out / "refine-1", "loss")
    labels = {path.stem: path.read_text() for path in (out / "labels").iterdir()}
    assert {name: len(leaves(trees)) for name, trees in labels.items()} == {
        "refine": 6, "refine-1": 6, "distill": 20, "distill-1": 20, "vote": 20,
    }  # fmt: skip
    for name in ("refine-1", "distill-1"):
        parsed = ctdist("parse", "--model", out / name, "--precision", "fp32", out / f"labels/{name}.txt")
        assert parsed == labels[name]
    assert ctdist("ensemble", out / "labels/distill.txt", out / "labels/distill-1.txt") == labels["vote"]


def test_labelling_goes_on_from_its_last_whole_tree(ctdist, command, whole, tmp_path):
    ignore = shutil.ignore_patterns("student", "vote.txt", "distill-1.txt")
    out = shutil.copytree(whole[0], tmp_path / "run", ignore=ignore)
    shutil.rmtree(out / "model")
    trees = (whole[0] / "labels/distill-1.txt").read_text().splitlines(keepends=True)
    (out / "labels/distill-1.unfinished").write_text("".join(trees[:7]) + trees[7][:9])
    assert ctdist(*command, "--out", out) == whole[1]
    assert "Parsing 13 sentences" in ctdist.log
    assert content(out / "labels") == content(whole[0] / "labels")


def test_a_run_goes_on_to_students_on_other_ranks(ctdist, refused, command, tmp_path):
    early = ["--until", "refine", "--teach.judge-sentences", 3, "--distill.layers", 9]
    assert rows(ctdist(*command, *early, "--out", tmp_path))[-1] == "refined, vote"
    assert content(tmp_path / "model") == content(tmp_path / "refine/model")
    job = Job(*command, "--evaluate.judges", "false", "--out", tmp_path, ranks=2).finish()
    assert rows(job.out)[:2] == ["right-branching", "first student"]
    assert content(tmp_path / "model") == content(tmp_path / "student/model")
    assert "judge_sentences was 6, not 3" in refused(*command, *early, "--out", tmp_path)


RNNG = ["--until", "rnng", "--rnng.steps", 2, "--rnng.width", 8, "--rnng.q-width", 8, "--label.limit", 12]


def test_a_finished_run_goes_on_from_its_student_to_urnng(ctdist, refused, command, whole, tmp_path):
    out = shutil.copytree(whole[0], tmp_path / "run")
    assert rows(ctdist(*command, *RNNG, "--out", out)) == [*rows(whole[1]), "RNNG", "URNNG"]
    assert content(out / "model") == content(out / "urnng/model")
    assert [stage for stage in column(out, "stage") if stage.endswith("rnng")] == ["rnng"] * 2 + ["urnng"] * 2
    assert (
        content(out / "model")["model.encoder.safetensors"]
        == content(out / "student/model")["model.encoder.safetensors"]
    )
    assert len(leaves((out / "rnng-labels/student.txt").read_text())) == 12
    assert "rnng.steps was 2, not 3" in refused(*command, *RNNG, "--rnng.steps", 3, "--out", out)


@pytest.mark.parametrize("option", ["label.text", "label.validation"])
def test_the_rnngs_text_may_move_but_not_change(ctdist, refused, command, whole, text, tmp_path, option):
    arguments = [*command, *RNNG, "--out", shutil.copytree(whole[0], tmp_path / "run")]
    given = shutil.copy(text, tmp_path / "given.txt")
    report = ctdist(*arguments, f"--{option}", given)
    assert ctdist(*arguments, f"--{option}", text) == report
    given.write_text("The text is now another .\n")
    assert f"other {option} data" in refused(*arguments, f"--{option}", given)
    assert f"other {option} data" in refused(*arguments)


def test_each_judge_and_their_vote_teach_an_rnng(ctdist, command, text, tmp_path):
    judges = ["--label.teacher", "judge", "--label.text", SAMPLE_TREES, "--rnng.max-words", 9]
    judges += ["--label.validation", text]
    report = Job(*command, *RNNG, *judges, "--out", tmp_path, ranks=2).finish().out
    assert rows(report)[5:] == [
        "RNNG", "RNNG 1", "RNNG, vote", "URNNG", "URNNG 1", "URNNG, vote", "joint RNNG", "joint URNNG",
    ]  # fmt: skip
    assert content(tmp_path / "model") == content(tmp_path / "joint-urnng/model")
    labels = tmp_path / "rnng-labels"
    assert (
        ctdist("ensemble", labels / "refine.txt", labels / "refine-1.txt")
        == (labels / "vote.txt").read_text()
    )
    taught = (labels / "refine.txt").read_text()
    assert all(words in leaves(Path(SAMPLE_TREES).read_text()) for words in leaves(taught))
    assert (
        ctdist("parse", "--model", tmp_path / "refine", "--precision", "fp32", labels / "refine.txt")
        == taught
    )


def test_gold_brackets_never_reach_a_student(ctdist, command, tmp_path):
    flat = [" ".join(f"(T {word})" for word in words) for words in leaves(Path(SAMPLE_TREES).read_text())]
    (tmp_path / "flat.mrg").write_text("".join(f"(X {words})\n" for words in flat))
    for name, trees in {"a": SAMPLE_TREES, "b": tmp_path / "flat.mrg"}.items():
        ctdist(*command, "--restarts", 1, "--sentences", trees, "--gold", trees, "--out", tmp_path / name)
    assert content(tmp_path / "a/model") == content(tmp_path / "b/model")


def test_a_later_stages_fault_does_not_wait_for_training(refused, command, tmp_path):
    out = ["--out", tmp_path / "run"]
    assert "no sentences of 20 to 24 words" in refused(*command, "--teach.min-words", 20, *out)
    assert "unknown test" in refused(*command, "--tests", "they", *out)
    assert "./nowhere: no such folder" in refused(*command, "--distill.encoder", "./nowhere", *out)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("recipe", sorted(path.stem for path in bundled("configs").iterdir()))
def test_only_the_papers_recipes_keep_its_rules_and_end_on_urnng(recipe):
    options = parse_options("run", RunOptions, ["--config", recipe, "--out", "x"])
    papers = Rules(options.tests, options.punctuation_penalty) == Rules() and options.until == "rnng"
    assert papers == (recipe in ("paper", "k80"))
