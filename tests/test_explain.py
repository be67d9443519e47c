"""`ctdist explain`, and tests that users add as templates."""

import re
from xml.etree import ElementTree

import pytest
import torch
import transformers
from jobs import Job
from test_cky import all_trees

from ctdist import load
from ctdist.corpus.passages import Sentence
from ctdist.corpus.tokens import tokenize
from ctdist.errors import InputError
from ctdist.parsing.explanation import explain
from ctdist.parsing.rules import Rules

TEXT = "By noon, “the old bank” paid $5."
GOLD = "(S (NP (DT The) (JJ old) (NN bank)) (VP (VBD sold) (NP (PRP$ its) (NNS shares)) (RB today)) (. .))"


def judged(model, sentences):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(model)
    with torch.no_grad():
        return (
            classifier(**tokenizer(sentences, padding=True, return_tensors="pt"))
            .logits.softmax(1)[:, 1]
            .tolist()
        )


@pytest.mark.parametrize("penalty", [None, 0.2])
def test_the_reasons_are_the_judges_and_add_up_to_the_parse(model, penalty):
    parser = load(model, "fp32", exact=True)
    parser.rules, parser.boundary_bonus = Rules(None, penalty), 0.1
    found = explain(parser, Sentence(tokenize(TEXT), TEXT))
    (tree,) = parser.parse([TEXT])
    assert (found.tree, found.tree.scores) == (tree, tree.scores)
    for reasons in found.spans.values():
        expected = judged(model, [test.sentence for test in reasons.tests])
        assert [test.judgment for test in reasons.tests] == pytest.approx(expected, abs=1e-4)
        assert reasons.score == pytest.approx(sum(expected) / len(expected), abs=1e-4)
    scored = {
        node[1:]: score for node, score in zip(tree.nodes, tree.scores, strict=True) if score is not None
    }
    assert scored == {span: reasons.score for span, reasons in found.spans.items() if reasons.chosen}
    assert found.spans[3, 8].text == "“the old bank”"
    if penalty:
        totals = {span: one.score + one.bonus - one.penalty for span, one in found.spans.items()}
        trees = [[(found.units[a][0], found.units[b - 1][1]) for a, b in own[1:]] for own in all_trees(0, 7)]
        assert set(max(trees, key=lambda spans: sum(map(totals.get, spans)))) == set(scored)


def test_any_span_lists_its_tests(ctdist, model):
    command = ["explain", "--model", model, "--precision", "fp32", "--tests", "it,A they C"]
    drawing, first, second = ctdist(*command, "--span", "the old bank", "--span", "BANK PAID", TEXT).split(
        "\n\n"
    )
    assert drawing.splitlines()[0].strip() == " ".join(tokenize(TEXT))
    expected = ["by noon , it paid $ 5", "by noon , they paid $ 5"]
    assert first.splitlines()[-2:] == [
        f"{chance:.2f}  {name:8}  {sentence}"
        for chance, name, sentence in zip(judged(model, expected), ["it", "A they C"], expected, strict=True)
    ]
    assert "[bank” paid]" in second


def test_brackets_are_marked_against_the_gold(ctdist, model, tmp_path):
    (tmp_path / "gold").write_text(f"(S (NN No) (NN more))\n{GOLD}")
    command = ["explain", "--model", model, "--gold", tmp_path / "gold", "--svg", tmp_path / "tree.svg"]
    spans = {"The old bank": "correct", "old bank": "consistent", "bank sold": "crossing"}
    asked = [argument for text in spans for argument in ("--span", text)]
    said = ctdist(*command, *asked, "the old bank sold its shares today")
    assert said == ctdist(*command, *asked, "--number", 2)
    assert dict(re.findall(r"\[(.*)\]: .*, (\w+)", said)) == spans
    signs = re.findall(r"^\d\.\d\d  ([✓~✗]) c", said, re.MULTILINE)
    labels = [text.text for text in ElementTree.parse(tmp_path / "tree.svg").iterfind(".//{*}g/{*}text")]
    assert len(signs) == 5 and signs == [label[-1] for label in labels if label]


def test_a_run_gives_its_judge(ctdist, refused, model, text, tmp_path):
    steps = "--realfake.steps 1 --refine.steps 1 --distill.steps 1 --evaluate.max-words 6 --evaluate.spans 0"
    Job(
        "run", "--corpus", text, "--realfake.encoder", model, *steps.split(), "--out", tmp_path / "run"
    ).finish()
    expected = ctdist("explain", "--model", tmp_path / "run/refine/model", TEXT)
    for name in ("run", "run/model", "run/student", "run/student/model"):
        assert ctdist("explain", "--model", tmp_path / name, TEXT) == expected
    assert ctdist("explain", "--model", tmp_path / "run/realfake", "--boundary-bonus", 0, TEXT)
    assert "realfake/model" in ctdist.log
    (tmp_path / "run/model").rename(tmp_path / "alone")
    assert "is a student with no judge beside it" in refused("explain", "--model", tmp_path / "alone", TEXT)
    assert ctdist("explain", "--model", tmp_path / "run", TEXT) == expected


def test_bad_commands_get_one_line(ctdist, refused, model, tmp_path):
    (tmp_path / "gold").write_text(GOLD)
    command = ["explain", "--model", model]
    assert "needs a sentence" in refused(*command)
    assert "has no words" in refused(*command, "?!")
    assert "61 words are too many" in refused(*command, "so " * 61)
    assert "--span 'noon'" in refused(*command, "--span", "noon", TEXT)
    assert "no tree for this sentence" in refused(*command, "--gold", tmp_path / "gold", TEXT)
    assert "has only 1 trees" in refused(*command, "--gold", tmp_path / "gold", "--number", 2)
    assert ctdist(*command, "Yes", "--html", tmp_path / "page").strip() == "Yes"


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ("it , ones,A they C, B , A C", ["it", "ones", "A they C", "B , A C"]),
        ("A [ B ] C", ["A [ B ] C"]),
        ("B,B", ["B"]),
    ],
)
def test_templates_are_read_among_names(given, names):
    assert Rules(given).names == names


@pytest.mark.parametrize("given", ["A they", "they", "it,", ""])
def test_a_template_must_keep_some_of_every_sentence(given):
    with pytest.raises(InputError, match="unknown test"):
        Rules(given)


def test_a_template_gives_the_trees_of_the_test_that_it_spells(ctdist, model, text):
    command = ["parse", "--model", model, "--precision", "fp32", text, "--tests"]
    spelt = "A It C,A B and B C"
    assert ctdist(*command, spelt, "--exact") == ctdist(*command, "it,coordination", "--exact")
    pruned, exact = ctdist(*command, spelt).splitlines(), ctdist(*command, spelt, "--exact").splitlines()
    assert sum(a == b for a, b in zip(pruned, exact, strict=True)) > 25


def test_a_recipes_template_is_trained_on_and_saved(ctdist, model, text, tmp_path):
    for name, tests in {"ours": "A it C", "papers": "it", "span": "A [ B ] C"}.items():
        (tmp_path / "recipe.yaml").write_text(
            f"tests: {tests}\nrefine: {{steps: 2, batch_size: 3, exact: true}}"
        )
        given = ["--model", model, "--sentences", text, "--health-every", 0]
        ctdist("refine", "--config", tmp_path / "recipe.yaml", *given, "--out", tmp_path / name)
        assert load(tmp_path / name).rules.names == [tests]
    ours, papers, span = (
        (tmp_path / name / "model/model.safetensors").read_bytes() for name in ("ours", "papers", "span")
    )
    assert ours == papers != span
