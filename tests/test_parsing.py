from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from test_cky import all_trees

import ctdist
from ctdist.corpus.normalize import normalize
from ctdist.corpus.passages import Sentence
from ctdist.corpus.tokens import tokenize
from ctdist.errors import InputError
from ctdist.parsing import constituency, judging
from ctdist.parsing.chart import Chart, Charting
from ctdist.parsing.pruning import find_trees
from ctdist.parsing.restore import restore


@pytest.fixture(scope="module")
def parser(model):
    return ctdist.load(model, "fp32")


def rewrites(sentence, start, end):
    words = sentence.split()
    plan = constituency.plan(words)
    return [" ".join(test) for test in constituency.build(words, plan[(plan[:, :2] == (start, end)).all(1)])]


def test_table_1():
    assert rewrites("by midday , the london market was in full retreat", 3, 6) == [
        "it is the london market that by midday , was in full retreat",
        "it was the london market that by midday , was in full retreat",
        "by midday , the london market and the london market was in full retreat",
        "by midday , it was in full retreat",
        "by midday , ones was in full retreat",
        "by midday , did so was in full retreat",
        "the london market , by midday , was in full retreat",
        "by midday , was in full retreat the london market",
    ]


def test_which_spans_get_which_tests():
    sentence = "he paid , she said $ 5"
    assert rewrites(sentence, 0, 7) == rewrites(sentence, 5, 7) == rewrites(sentence, 1, 3) == []
    assert rewrites(sentence, 0, 2)[6:] == [", she said $ 5 he paid"]
    assert rewrites(sentence, 4, 7)[6:] == ["said $ 5 , he paid , she"]
    assert rewrites(sentence, 2, 5)[6] == "she said , he paid $ 5"


def test_the_chart_and_tree_match_plain_transformers_and_enumeration(model, parser):
    sentence = "by noon , the market paid $ 5"
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(model)
    expected = np.ones((9, 9))
    for start, end in zip(*np.triu_indices(9, 1), strict=True):
        if tests := rewrites(sentence, start, end):
            with torch.no_grad():
                logits = classifier(**tokenizer(tests, padding=True, return_tensors="pt")).logits
            expected[start, end] = logits.softmax(-1)[:, 1].mean()
    charting = Charting(parser.scorer, [sentence.split()])
    find_trees(charting, 0.0, exact=True)
    (chart,) = charting.charts
    np.testing.assert_allclose(chart.scores(), expected, atol=1e-5)
    (tree,) = ctdist.load(model, "fp32", exact=True).parse([sentence])
    best = max(sum(expected[span] for span in spans) for spans in all_trees(0, 8))
    assert sum(expected[node[1:]] for node in tree.nodes) == pytest.approx(best)


def test_the_bonus_goes_to_spans_that_end_at_a_boundary():
    words = "a b , c d -- e ( f".split()
    plan = constituency.plan(words)
    chart = Chart(words, plan, np.zeros(len(plan), np.float32))
    gain = chart.scores(0.25) - chart.scores()
    assert gain[0].tolist() == gain[1].tolist() == [0, 0, 0.25, 0, 0, 0.25, 0, 0, 0, 0.25]


def right_branching(text, typed=True):
    sentence = Sentence(tokenize(text), text) if typed else Sentence(text.split())
    normalized = normalize(sentence.tokens)
    n = len(normalized.words)
    tree = restore(sentence, normalized, {(i, n): None for i in range(n - 1)})
    return [" ".join(tree.words[start:end]) for _, start, end in tree.nodes]


def test_quotes_join_their_word_and_final_punctuation_the_root():
    assert right_branching('He said "No way" today.') == [
        'He said " No way " today .',
        'said " No way " today',
        '" No way " today',
        '" No',
        'way " today',
        'way "',
    ]
    assert right_branching('Gone" he said')[1] == 'Gone "'
    assert right_branching("A `` b '' c .", typed=False)[2] == "`` b ''"
    assert right_branching('A " b " c " d " e', typed=False)[2::3] == ['" b "', '" d "']


def test_curly_quotes_give_the_straight_tree(parser):
    straight, curly = parser.parse(
        ["\"We're 'fine' now,\" the boys' aunt said.", "“We’re ‘fine’ now,” the boys’ aunt said."]
    )
    assert straight.nodes == curly.nodes
    assert curly.words[:3] == ("“", "We", "’re")


@given(st.lists(st.sampled_from("The cat , . ' \" `` '' ( ) $ ? -- <s> :-)".split()), min_size=1, max_size=7))
def test_any_tokens_get_a_tree_that_holds_them(parser, tokens):
    (tree,) = parser.parse([tokens])
    assert list(tree.words) == tokens
    assert len(tree.to_nltk().leaves()) == len(tokens)
    assert not any(a < c < b < d for _, a, b in tree.nodes for _, c, d in tree.nodes)


def test_trees_do_not_depend_on_their_neighbours(parser, text):
    lines = text.read_text().splitlines()
    assert parser.parse(lines) == [parser.parse([line])[0] for line in lines]


@pytest.mark.parametrize("words", [["the", "bank", ","] * 1600, ["the"] * 4999, ["zqxjzqxjzqxj"] * 30])
def test_pieces_cover_a_long_sentence_and_fit_the_encoder(parser, words):
    vocabulary = parser.scorer.vocabulary
    parts, joins = parser._cut(words)
    assert [i for start, end in parts for i in range(start, end)] == list(range(len(words)))
    assert len(joins) == len(parts) - 1 > 0
    for start, end in set(parts[:5]):
        assert end - start <= judging.PIECE_WORDS
        tests = constituency.build(words[start:end], constituency.plan(words[start:end]))
        assert all(len(vocabulary.encode(test)) < vocabulary.max_length for test in tests)


def test_cuts_prefer_strong_punctuation(parser):
    words = "a b c ; d e , f g h".split()
    assert replace(parser, chart_words=4)._cut(words) == ([(0, 4), (4, 7), (7, 10)], [(0, 10), (4, 10)])


def test_sentences_before_a_fault_in_a_stream_are_still_parsed(parser):
    groups = parser.groups(iter([Sentence(["a", "b", "c"]), Sentence([], "", "-:2")]))
    assert [tree.words for tree in next(groups).trees(0.0)] == [("a", "b", "c")]
    with pytest.raises(InputError, match="-:2"):
        next(groups)
