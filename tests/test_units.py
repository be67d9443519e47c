"""Charts over words alone, and with some of the tests."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_cky import all_trees
from test_cli import leaves

from ctdist import load
from ctdist.parsing import constituency
from ctdist.parsing.chart import Chart
from ctdist.parsing.rules import Rules
from ctdist.parsing.units import Units

TOKENS = st.lists(st.sampled_from("a b it , ( ) $ ' 's n't - --".split()), min_size=1, max_size=9)


def pieces(text):
    words = text.split()
    units = Units.of(words)
    return [" ".join(words[start:end]) for start, end in zip(units.starts, units.ends[1:], strict=False)]


def test_marks_lie_between_units_and_clitics_inside_them():
    assert pieces("( ann 's dog ) , it 's said , did n't cost $ 5 -- or $") == [
        "ann 's", "dog", "it", "'s", "said", "did n't", "cost", "$ 5", "or",
    ]  # fmt: skip
    assert pieces("- the boys ' well - known - , plan") == ["the", "boys '", "well - known", "plan"]
    assert pieces(", ( )") == [", ( )"]


@given(TOKENS)
def test_straddles_match_their_definition(words):
    units = Units.of(words)
    n, found = len(units), units.straddles()
    marked = {0, n} | {gap for gap in range(n) if words[units.ends[gap] : units.starts[gap]]}
    for start, end in zip(*np.triu_indices(n + 1, 1), strict=True):
        inside = marked.intersection(range(start + 1, end))
        assert found[start, end] == (len({start, end} - marked) if inside else 0)


@given(TOKENS, st.integers(0, 99))
def test_the_tree_is_the_best_by_enumeration(words, seed):
    chart = Chart.blank(words, Rules("it,front", 0.25))
    chart.log_odds[:] = np.random.default_rng(seed).normal(size=len(chart.tests))
    scores, units = chart.scores(0.125), chart.units
    straddles = units.straddles()

    def total(tree):
        return sum(scores[units.starts[a], units.ends[b]] - 0.25 * straddles[a, b] for a, b in tree)

    found = units.from_tokens(map(tuple, chart.decode(scores)[0])).tolist()
    assert len(found) == len(units) - 1
    assert total(found) == pytest.approx(max(map(total, all_trees(0, len(units)))))


def test_only_the_chosen_tests_of_whole_units_are_planned():
    words = "so , ann 's dog".split()
    tests = constituency.build(words, Rules(" it,cleft-was", 0).plan(words))
    assert list(map(" ".join, tests)) == [
        "it was so , ann 's that dog", "it dog", "it was ann 's dog that so ,", "so , it",
    ]  # fmt: skip


def test_a_judge_keeps_its_rules_and_parse_can_override_them(ctdist, refused, tmp_path, model, text):
    rules = ["--tests", "coordination,it", "--punctuation-penalty", 0.2]
    ctdist(
        "refine",
        "--model",
        model,
        "--sentences",
        text,
        "--steps",
        1,
        "--learning-rate",
        0,
        *rules,
        "--out",
        tmp_path,
    )
    assert load(tmp_path).rules == Rules("coordination,it", 0.2)
    trees = ctdist("parse", "--model", tmp_path, text)
    assert trees == ctdist("parse", "--model", model, *rules, text)
    ctdist("refine", "--model", tmp_path, "--sentences", text, "--steps", 1, "--out", tmp_path / "again")
    assert load(tmp_path / "again").rules == load(tmp_path).rules
    paper = ctdist("parse", "--model", model, text)
    assert trees != paper
    assert leaves(trees) == leaves(paper)
    assert "unknown test 'its'; choose from" in refused("parse", "--model", model, "--tests", "its", text)
    settings = tmp_path / "model/ctdist.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"punctuation_penalty": "high"}))
    assert "ctdist.json: damaged settings" in refused("parse", "--model", tmp_path, text)
