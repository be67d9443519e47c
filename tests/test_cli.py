import json
import shutil
import subprocess
import sys
from pathlib import Path

import nltk
import pytest
import torch
import transformers
import yaml
from safetensors.torch import load_file, save_file

from ctdist import realfake
from ctdist.arguments import parse_options
from ctdist.options import SAMPLE_TREES, RealFakeOptions, RefineOptions, RunOptions


def leaves(output):
    return [nltk.Tree.fromstring(line).leaves() for line in output.splitlines()]


@pytest.fixture
def recipe(tmp_path, model):
    settings = {
        "realfake": {"encoder": str(model), "steps": 3},
        "refine": {"steps": 2, "batch_size": 4, "max_words": 9, "decode_bonus": 0.2},
    }
    (tmp_path / "my recipe.yaml").write_text(yaml.safe_dump(settings))
    return tmp_path / "my recipe.yaml"


def test_run_then_parse_then_evaluate(ctdist, refused, tmp_path, recipe):
    out = tmp_path / "my run"
    report = ctdist("run", "--config", recipe, "--out", out)
    rows = {line[:18].strip(): line[18:].split() for line in report.splitlines()[-4:]}
    assert list(rows) == ["right-branching", "real/fake", "refined, no bonus", "refined"]
    assert "model-labelled" in report
    assert "└─" in report
    stages = [json.loads(line)["stage"] for line in (out / "metrics.jsonl").read_text().splitlines()]
    assert stages == ["realfake"] * 3 + ["refine"] * 2 + ["evaluate"] * 4

    for row, options in {"refined": [], "refined, no bonus": ["--boundary-bonus", 0]}.items():
        (tmp_path / "trees").write_text(
            ctdist("parse", "--model", out / "model", "--exact", SAMPLE_TREES, *options)
        )
        table = ctdist("evaluate", "--gold", SAMPLE_TREES, "--pred", tmp_path / "trees")
        assert table.split()[-3:] == rows[row]
    exported = transformers.AutoModelForSequenceClassification.from_pretrained(out / "model")
    assert exported.config.id2label[1] == "grammatical"

    written = {path: path.stat().st_mtime_ns for path in [*out.rglob("*.safetensors"), *out.glob("trees/*")]}
    assert ctdist("run", "--config", recipe, "--out", out) == report
    assert "refine.steps was 2, not 3" in refused(
        "run", "--config", recipe, "--out", out, "--refine.steps", 3
    )
    assert written == {path: path.stat().st_mtime_ns for path in written}


def test_gold_brackets_never_reach_training(ctdist, tmp_path, recipe):
    flat = [" ".join(f"(T {word})" for word in words) for words in leaves(Path(SAMPLE_TREES).read_text())]
    (tmp_path / "flat.mrg").write_text("".join(f"(X {words})\n" for words in flat))
    for name, trees in {"a": SAMPLE_TREES, "b": tmp_path / "flat.mrg"}.items():
        ctdist("run", "--config", recipe, "--corpus", trees, "--gold", trees, "--out", tmp_path / name)
    first, second = (load_file(tmp_path / name / "model/model.safetensors") for name in "ab")
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_refine_with_no_arguments_trains_its_judge_first(ctdist, tmp_path, model, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(realfake, "SAMPLE_STEPS", 2)
    monkeypatch.setattr(realfake.storage, "encoder_source", lambda name: str(model))
    ctdist("refine")
    assert (tmp_path / "runs/realfake/model").is_dir()
    assert (tmp_path / "runs/refine/model").is_dir()


def test_parse_answers_each_line_of_standard_input(model):
    lines = '\ufeff“Don’t go,” Ann said (twice).\r\n\r\nYes\r\n?!\r\n<s> S&P "rose"'
    command = [sys.executable, "-m", "ctdist", "parse", "--model", model]
    done = subprocess.run(command, input=lines.encode(), capture_output=True, check=True)
    assert done.stderr.splitlines()[-1].startswith(b"Computing on")
    assert leaves(done.stdout.decode()) == [
        "“ Do n’t go , ” Ann said -LRB- twice -RRB- .".split(),
        ["Yes"],
        ["?", "!"],
        '< s > S&P " rose "'.split(),
    ]


def test_parse_options_choose_the_sentences(ctdist, tmp_path, model):
    (tmp_path / "in").write_text("It rose. US$5 fell :-)\n")
    command = ["parse", "--model", model, tmp_path / "in"]
    assert leaves(ctdist(*command, "--tokenized")) == [["It", "rose.", "US$5", "fell", ":--RRB-"]]
    assert leaves(ctdist(*command, "--prose"))[0] == ["It", "rose", "."]


def test_a_long_sentence_is_parsed_in_pieces_up_to_the_limit(ctdist, refused, tmp_path, model):
    long = "the bank said it would pay , ".split() * 90 + ["now"]
    (tmp_path / "in").write_text(f"It rose\n{' '.join(long)}\nIt fell\n")
    output = ctdist("parse", "--model", model, tmp_path / "in")
    assert leaves(output) == [["It", "rose"], long, ["It", "fell"]]
    assert output.splitlines()[1].count("(X") == len(long) - 1
    assert "in:2: too long to chart whole" in ctdist.log
    (tmp_path / "in").write_text("It rose\n" + "word " * 5001)
    assert "in:2: 5,001 tokens" in refused("parse", "--model", model, tmp_path / "in")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("truncate", "model.safetensors: cannot load"),
        ("pickle", "cannot load"),
        ("headless", "not a trained judge"),
        ("nan", "not finite"),
        ("tokenizer", "tokenizer"),
        ("newer", "format version 9"),
    ],
)
def test_a_damaged_model_is_refused(refused, tmp_path, model, text, damage, message):
    folder = shutil.copytree(model, tmp_path / "model")
    path, weights = folder / "model.safetensors", load_file(model / "model.safetensors")
    if damage == "truncate":
        path.write_bytes(path.read_bytes()[:-100])
    elif damage == "pickle":
        path.unlink()
        torch.save(weights, folder / "pytorch_model.bin")
    elif damage == "headless":
        save_file({name: weight for name, weight in weights.items() if "classifier" not in name}, path)
    elif damage == "nan":
        save_file({name: weight * torch.nan for name, weight in weights.items()}, path)
    elif damage == "tokenizer":
        for name in ("tokenizer.json", "vocab.json", "merges.txt"):
            (folder / name).unlink()
    else:
        (folder / "ctdist.json").write_text('{"format_version": 9}')
    assert message in refused("parse", "--model", folder, text)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("prase", "unknown command 'prase'"),
        ("parse --model m --fast", "--fast"),
        ("parse", "needs --model"),
        ("parse --model m missing.txt", "missing.txt: no such file"),
        ("realfake --steps 0", "--steps must be at least 1"),
        ("realfake --steps many", "steps"),
        ("realfake --encoder ./nowhere", "./nowhere: no such folder"),
        ("refine --sentences missing.txt", "missing.txt: no such file"),
        ("refine --precision fp8", "precision"),
        ("run --out o --config nothing", "no such recipe"),
        ("run --out o --corpus missing.txt", "missing.txt: no such file"),
        ("evaluate --gold g", "either --pred or --baseline"),
    ],
)
def test_bad_commands_get_one_line(refused, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    assert message in refused(*command.split())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("seed: 1\nrefine:\n  stpes: 3\n", "r.yaml:3: unknown setting refine.stpes"),
        ("refine:\n  steps: many\n", "r.yaml:2: "),
        ("seed: 1\n  refine: [\n", "r.yaml:2: not YAML"),
    ],
)
def test_a_recipes_fault_names_its_line(refused, tmp_path, content, message):
    (tmp_path / "r.yaml").write_text(content)
    assert message in refused("run", "--config", tmp_path / "r.yaml", "--out", tmp_path / "run")


def test_the_paper_recipe_has_the_papers_settings():
    run = parse_options("run", RunOptions, ["--config", "paper", "--out", "x"])
    first, second = run.realfake, run.refine
    assert (first.limit, first.min_words, first.max_words, second.tests_per_sentence) == (
        5_000_000,
        8,
        40,
        16,
    )
    assert (second.boundary_bonus, second.exact, first.encoder) == (0, True, "FacebookAI/roberta-base")
    for stage in (first, second):
        assert (stage.batch_size, stage.learning_rate, stage.warmup) == (32, 3e-5, 0.1)
        assert (stage.steps, stage.decode_bonus) == (None, 0)


def test_a_stage_takes_its_part_of_a_recipe_and_flags_override_it():
    chosen = parse_options(
        "realfake", RealFakeOptions, ["--limit", "7", "--config", "paper", "--out", "2024"]
    )
    assert (chosen.limit, chosen.precision, chosen.out) == (7, "fp32", "2024")
    assert parse_options("refine", RefineOptions, ["--config", "paper"]).boundary_bonus == 0
    assert parse_options("refine", RefineOptions, []).boundary_bonus > 0


def test_a_recipe_takes_one_path_or_several_and_the_command_line_replaces_them(tmp_path, refused):
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text("gold: /gold.mrg\ncorpus: [a.txt, b.txt]\nsentences: [c.txt]\n")
    arguments = ["--config", str(recipe), "--out", "x", "--sentences", "d.txt", "--sentences", "e.txt"]
    options = parse_options("run", RunOptions, arguments)
    assert (options.gold, options.corpus) == (["/gold.mrg"], ["a.txt", "b.txt"])
    assert options.sentences == ["d.txt", "e.txt"]
    recipe.write_text("seed: 1\ngold: 23\n")
    assert "recipe.yaml:2: gold must be a path" in refused("run", *arguments)


def test_a_run_goes_on_from_until(ctdist, tmp_path, model, text):
    command = [
        "run",
        "--corpus",
        text,
        "--realfake.encoder",
        model,
        "--realfake.steps",
        1,
        "--refine.steps",
        1,
    ]
    command += ["--evaluate.max-words", 6, "--out", tmp_path]
    for until, last in [("realfake", "realfake"), ("refine", "refine"), ("realfake", "refine")]:
        assert ("refined" in ctdist(*command, "--until", until)) == (last == "refine")
        name = "model/model.safetensors"
        assert (tmp_path / name).read_bytes() == (tmp_path / last / name).read_bytes()
