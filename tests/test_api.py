"""`ctdist.load`, its trees, and the forms that `parse` prints them in."""

import json
import pickle
import shutil
import subprocess
import sys
from itertools import count, islice
from pathlib import Path
from xml.etree import ElementTree

import huggingface_hub
import nltk
import pytest
import torch
from jobs import Job

from ctdist import hardware, load
from ctdist.corpus import files
from ctdist.errors import InputError
from ctdist.judge import storage
from ctdist.options import SAMPLE_TREES

STUDENT = Path(__file__).parent / "stored/student-1/model"
RNNG = Path(__file__).parent / "stored/rnng-1/model"
TEXT = "  “Zoë\u00a0didn't pay (the  bank) $5,” he said."


@pytest.fixture(scope="module", params=["judge", "student", "rnng"])
def parser(request, model):
    return load({"judge": model, "student": STUDENT, "rnng": RNNG}[request.param], "fp32")


def test_trees_carry_offsets_and_scores(parser):
    typed, given = parser.parse([TEXT, ["a", "(", "a", "a"]])
    assert [TEXT[start:end] for start, end in typed.offsets] == list(typed.words)
    assert given.offsets == [(0, 1), (2, 3), (4, 5), (6, 7)]
    assert typed.scores[0] is None and len(typed.scores) == len(typed.nodes)
    scores = [score for score in typed.scores if score is not None]
    assert len(scores) >= 4 and all(0 < score <= 1 for score in scores)
    for span in typed.to_dict()["spans"]:
        assert "".join(TEXT[slice(*span["characters"])].split()) == "".join(
            typed.words[span["start"] : span["end"]]
        )
    assert typed.to_nltk() == nltk.Tree.fromstring(typed.to_dict()["tree"])


def test_a_one_pass_parsers_scores_are_chances():
    for folder in (STUDENT, RNNG):
        parser = load(folder, "fp32")
        parser.best = 2
        first, second = parser.parse(["the bank fell"])
        assert first.scores[1] >= second.scores[1] == pytest.approx(1 - first.scores[1])


def test_a_stream_has_no_end_to_wait_for(parser):
    first = list(islice(parser.stream(f"it rose {number} times" for number in count()), 3))
    assert first == parser.parse([f"it rose {number} times" for number in range(3)])
    with pytest.raises(TypeError, match="not one string"):
        parser.stream("it rose")


def test_a_notebook_gets_a_picture(parser):
    words = ["a", "<b>", "&\x01", "漢字"]
    picture = ElementTree.fromstring(parser.parse([words])[0]._repr_svg_())
    assert [text.text for text in picture.iterfind("{*}text")] == ["a", "<b>", "&\ufffd", "漢字"]


MAP = """
import sys, ctdist, datasets
parser = ctdist.load(sys.argv[1])
texts = [f"the bank paid {number} people , he said" for number in range(9)]
expected = [tree.to_dict()["tree"] for tree in parser.parse(texts)]
def parse(batch):
    return {"parse": [tree.to_dict() for tree in parser.parse(batch["text"])]}
data = datasets.Dataset.from_dict({"text": texts})
for workers in (None, 2):
    found = data.map(parse, batched=True, batch_size=4, num_proc=workers)
    assert [row["tree"] for row in found["parse"]] == expected
assert data.map(parse, batched=True)._fingerprint == data.map(parse, batched=True)._fingerprint
"""


def test_it_works_in_datasets_map(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    done = subprocess.run([sys.executable, "-c", MAP, STUDENT], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0 and "couldn't be hashed" not in done.stderr, done.stderr


def test_a_pickle_keeps_settings_and_notices_other_weights(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    parser = load(folder, exact=True)
    parser.boundary_bonus = 0.3
    before = pickle.dumps(parser)
    assert (pickle.loads(before).boundary_bonus, pickle.loads(before).exact) == (0.3, True)
    (folder / "ctdist.json").write_text('{"format_version": 1, "tests": "it"}')
    assert pickle.dumps(parser) != before


def test_a_hub_name_serves_as_a_folder(ctdist, refused, text, tmp_path, monkeypatch):
    cached = tmp_path / "models--someone--parser"
    shutil.copytree(STUDENT, cached / "snapshots" / ("0" * 40))
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("0" * 40)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    asked = []

    def offline(name, local_files_only=False, **options):
        asked.append(name)
        assert not any("bin" in pattern or "py" in pattern for pattern in options["allow_patterns"])
        return huggingface_hub.snapshot_download(name, local_files_only=True, **options)

    monkeypatch.setattr(storage, "snapshot_download", offline)
    monkeypatch.chdir(tmp_path)
    assert ctdist("parse", "--model", "someone/parser", text) == ctdist("parse", "--model", STUDENT, text)
    assert "no such folder, and the Hub does not" in refused("parse", "--model", "someone/else", text)
    Path("mine").mkdir()
    for slip in ("mine/parsr", "runs/quikstart"):
        assert refused("parse", "--model", slip, text).endswith("no such folder") and slip not in asked


def test_any_device_can_be_named(ctdist, refused, text, tmp_path):
    command = ["parse", "--model", STUDENT, text]
    assert ctdist(*command, "--device", "cpu") == ctdist(*command)
    for name in ("abacus", "meta", "cuda:99"):
        assert f"--device {name}: " in refused(*command, "--device", name)
    apple = hardware.choose("auto", torch.device("mps"))
    assert (apple.dtype, apple.basic, apple.int8, apple.onednn, apple.lanes) == (
        torch.float32,
        True,
        False,
        False,
        1,
    )
    job = Job(*command, "--device", "mps", ranks=2)
    assert job.statuses() == [2, 2] and "is for one process" in job.log


def test_a_path_can_name_sections(ctdist, tmp_path):
    for section in range(25):
        for kind in ("mrg", "prd"):
            (tmp_path / f"{kind}/{section:02}").mkdir(parents=True)
            (tmp_path / f"{kind}/{section:02}/wsj_{section:02}01.{kind}").write_text("( (S (NN a) (NN b)) )")

    def sections(chosen):
        return [int(Path(name).parent.name) for name in files.expand([f"{tmp_path}@{chosen}"])]

    assert sections("train") == sections("02-21") == list(range(2, 22))
    assert (sections("dev"), sections("test"), sections("23,00-01")) == ([22], [23], [23, 0, 1])
    assert ctdist("evaluate", "--gold", f"{tmp_path}@train", "--baseline", "left").split()[-1] == "20"
    with pytest.raises(InputError, match="has no section 25"):
        sections("24-25")


def test_each_output_holds_the_same_trees(ctdist, tmp_path):
    (tmp_path / "in").write_text("It rose\n\n" + r"50% of {A_B} & [x=y], \input ~ ^ # $ <s> (é) ." + "\n")
    command = ["parse", "--model", STUDENT, "--tokenized", tmp_path / "in", "--output"]
    records = list(map(json.loads, ctdist(*command, "jsonl").splitlines()))
    assert [record["tree"] for record in records] == ctdist(*command, "brackets").splitlines()
    assert records[1]["source"] == f"{tmp_path / 'in'}:3"
    picture = ElementTree.fromstring(ctdist(*command, "svg"))
    for record, group in zip(records, picture.iterfind("{*}g"), strict=True):
        assert [text.text for text in group.iterfind("{*}text")] == record["words"]
        spans = [f"{span['start']}-{span['end']}" for span in record["spans"]]
        assert [node.get("data-span") for node in group.iterfind("{*}g")] == spans
    first, second = ctdist(*command, "latex").splitlines()
    assert first == r"\begin{forest} [, coordinate [{It}, tier=word] [{rose}, tier=word]] \end{forest}"
    assert all(word in second for word in (r"{50\%}", r"{\{A\_B\}}", r"{\&}", r"{\textbackslash{}input}"))


def test_evalb_gets_a_root_and_the_tags_that_it_deletes_by(ctdist, tmp_path):
    command = ["parse", "--model", STUDENT, "--output", "evalb"]
    gold = map(nltk.Tree.fromstring, Path(SAMPLE_TREES).read_text().splitlines())
    for line, expected in zip(ctdist(*command, SAMPLE_TREES).splitlines(), gold, strict=True):
        tree = nltk.Tree.fromstring(line)
        assert (tree.label(), len(tree), tree.pos()) == ("TOP", 1, expected.pos())
    (tmp_path / "in").write_text("“Go,” he said (twice).")
    tags = [tag for _, tag in nltk.Tree.fromstring(ctdist(*command, tmp_path / "in")).pos()]
    assert tags == "`` T , '' T T -LRB- T -RRB- .".split()
