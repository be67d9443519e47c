"""Written grammars, against brute force and nltk."""

import json
import math
import subprocess
import sys
from collections import Counter
from itertools import islice, pairwise

import nltk
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_grammar import SENTENCES, flat, grammars, parses, spans

from ctdist import load_grammar
from ctdist.errors import InputError
from ctdist.grammar import em

TOY = """S -> NP VP
NP -> Det N | NP PP | 'I' | Det N "'s" N
VP -> V NP | VP PP
PP -> 'with' NP | 'in' NP
Det -> 'the' | 'a'
N -> 'man' | 'telescope' | 'park' | 'p.m.'
V -> 'saw'
"""
LINES = (
    "I saw the man with a telescope in the park\nI saw a man's park\nsaw I\nI saw a yeti\nI saw the p.m.\n"
)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grammars")

    def save(content, name="rules"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / name

    return save


@given(grammars(), SENTENCES)
def test_everything_agrees_with_enumeration(saved, text, words):
    grammar, expected = load_grammar(saved(text)), parses(nltk.PCFG.fromstring(text), words)
    assert (grammar.count(words), grammar.recognises(words)) == (len(expected), bool(expected))
    found = list(grammar.parses(words))
    assert len(found) == len(expected) and all(a >= b for (a, _), (b, _) in pairwise(found))
    assert {str(tree): math.exp(score) for score, tree in found} == pytest.approx(
        {flat(tree): chance for chance, tree in expected}, rel=1e-9, abs=0
    )
    total, shares = sum(chance for chance, _ in expected), Counter()
    assert math.exp(grammar.log_probability(words)) == pytest.approx(total, rel=1e-9, abs=0)
    for chance, tree in expected:
        shares.update(dict.fromkeys(spans(tree), chance / total))
    assert grammar.marginals(words) == pytest.approx(shares)


@settings(max_examples=30)
@given(grammars(), SENTENCES)
def test_parses_are_nltks(saved, text, words):
    theirs, found = nltk.PCFG.fromstring(text), list(load_grammar(saved(text)).parses(words))
    trees = nltk.ChartParser(theirs).parse(words)
    assert sorted(str(tree) for _, tree in found) == sorted(map(flat, trees))
    best = [tree.prob() for tree in nltk.ViterbiParser(theirs).parse(words)]
    assert [math.exp(score) for score, _ in found[:1]] == pytest.approx(best, abs=0, rel=1e-9)


@settings(max_examples=30)
@given(grammars(), st.lists(SENTENCES, max_size=3), st.sampled_from([0, 0.1]))
def test_em_takes_the_textbook_step_and_never_falls(saved, text, sentences, keep):
    theirs, rules = nltk.PCFG.fromstring(text), load_grammar(saved(text)).rules
    sentences, counts = [*sentences, ["a"], ["b"]], Counter()
    for words in sentences:
        found = parses(theirs, words)
        total = sum(chance for chance, _ in found)
        for chance, tree in found:
            for rule in tree.productions():
                counts[str(rule)] += chance / total
    examples = [(words, ()) for words in sentences]
    fitted = em.reestimate(rules, examples, 1, keep)[0]
    for rule, before in rules.weights.items():
        total = sum(count for name, count in counts.items() if name.startswith(rule.left))
        wanted = keep * before + (1 - keep) * counts[str(rule)] / total if total else before
        assert fitted.weights[rule] == pytest.approx(wanted)
    assert all(a <= b + 1e-9 for a, b in pairwise(em.reestimate(rules, examples, 8, keep)[2]))


def test_counts_have_no_limit_and_parses_come_lazily(saved):
    grammar = load_grammar(saved("S -> S S | 'a'"))
    assert grammar.count(["a"] * 61) == math.comb(120, 60) // 61
    assert len({tree for _, tree in islice(grammar.parses(["a"] * 61), 50)}) == 50


def test_a_long_and_unlikely_sentence_neither_underflows_nor_recurses(saved):
    links = "".join(f"A{k} -> A{k + 1} [1]\n" for k in range(9))
    grammar = load_grammar(saved(f"S -> 'a' A0 [1e-9] | 'b' [0.999999999]\n{links}A9 -> S [1]"))
    words = ["a"] * 299 + ["b"]
    ((score, tree),) = grammar.parses(words)
    assert [score, grammar.log_probability(words)] == pytest.approx([299 * math.log(1e-9)] * 2)
    assert (len(tree.nodes), grammar.count(words)) == (299 * 11, 1)
    assert grammar.marginals(words)["A3", 7, 300] == pytest.approx(1)
    with pytest.raises(InputError, match="301 tokens, over"):
        grammar.count(["a", *words])


def test_a_far_likelier_dead_end_hides_nothing(saved):
    rules = (
        "S -> W S [0.5] | L 'z' [0.25] | 'a' [0.25]\nW -> 'a' [1e-9] | 'b' [1]\nL -> 'a' L [0.5] | 'a' [0.5]"
    )
    grammar, words = load_grammar(saved(rules)), ["a"] * 120
    wanted = 119 * math.log(0.5e-9) + math.log(0.25)
    assert [next(grammar.parses(words))[0], grammar.log_probability(words)] == pytest.approx([wanted] * 2)
    assert list(grammar.marginals(words).values()) == pytest.approx([1] * 239)


def test_marginals_hold_past_the_range_of_a_float(saved):
    grammar = load_grammar(
        saved(
            "S -> "
            + " | ".join(f"S A{k}" for k in range(20))
            + " | 'a'\n"
            + "".join(f"A{k} -> 'a'\n" for k in range(20))
        )
    )
    assert grammar.count(["a"] * 300) == 20**299
    assert grammar.marginals(["a"] * 300)["A3", 150, 151] == pytest.approx(0.05)


def test_a_grammars_word_stays_whole_beside_a_mark(saved):
    grammar = load_grammar(saved("S -> 'I' \"don't\" '.' | 'I' 'do' \"n't\" '!'"))
    assert [grammar.count(text) for text in ("I don’t.", "I do n't!")] == [1, 1]


def test_likely_slips_are_named(ctdist, saved):
    ctdist("grammar", "count", "--grammar", saved("S -> 'a'\nS -> sleeps | 'New York'"), saved("a", "text"))
    assert (
        "rules:2: no rule rewrites sleeps" in ctdist.log and "rules:2: 'New York' holds a space" in ctdist.log
    )


def test_a_rule_of_no_probability_makes_no_parse(saved):
    grammar = load_grammar(saved("S -> 'a' [1] | 'b' [0] | S S [0]"))
    assert [(grammar.count(text), len(list(grammar.parses(text)))) for text in ("a", "b", "a a")] == [
        (1, 1),
        (0, 0),
        (0, 0),
    ]


def test_commands_give_every_sentence_a_line(ctdist, saved):
    arguments = "--grammar", saved(TOY), saved(LINES, "text")
    assert ctdist("grammar", "count", *arguments).split() == ["5", "1", "0", "0", "1"]
    assert ctdist.log.endswith("text:4: not in the grammar: yeti\n")
    assert ctdist("grammar", "recognise", *arguments).split() == ["yes", "yes", "no", "no", "yes"]
    trees = ctdist("grammar", "parse", *arguments).splitlines()
    assert trees[1:3] == [
        "(S (NP I) (VP (V saw) (NP (Det a) (N man) 's (N park))))",
        "(NOPARSE (T saw) (T I))",
    ]
    assert len(trees) == 5 and "text:3: no parse" in ctdist.log
    records = list(map(json.loads, ctdist("grammar", "parse", "--all", "--json", *arguments).splitlines()))
    assert [record["parsed"] for record in records] == [True] * 6 + [False, False, True]
    assert len(ctdist("grammar", "parse", "--best", 2, *arguments).splitlines()) == 6
    first, _, failed, *_ = map(json.loads, ctdist("grammar", "marginals", *arguments).splitlines())
    assert {"label": "NP", "start": 2, "end": 10, "marginal": pytest.approx(0.4)} in first["spans"]
    assert (failed["parsed"], failed["spans"]) == (False, [])


def test_em_gives_a_cfg_probabilities(ctdist, refused, saved, tmp_path):
    text, out = saved(LINES, "text"), tmp_path / "fitted"
    assert "no probabilities" in refused("grammar", "score", "--grammar", saved(TOY), text)
    ctdist("grammar", "reestimate", "--grammar", saved(TOY), text, "--out", out)
    assert "Leaving out 2 of 5" in ctdist.log
    last = float(ctdist.log.split("log likelihood ")[-1].split(",")[0])
    scores = list(map(float, ctdist("grammar", "score", "--grammar", out, text).split()))
    assert scores[2:4] == [-math.inf] * 2 and sum(scores[:2], scores[4]) == pytest.approx(last, abs=1e-3)
    found = parses(nltk.PCFG.fromstring(out.read_text()), "I saw the p.m.".split())
    assert math.exp(scores[4]) == pytest.approx(found[0][0])
    assert "exists already" in refused("grammar", "reestimate", "--grammar", out, text, "--out", out)


@pytest.mark.parametrize(
    "content",
    [
        TOY.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        "# Ljunglöf\n".encode("latin-1") + TOY.encode(),
        TOY.replace(" | ", " \\\n\t| ").replace("'saw'", "'saw' # a verb").replace(" -> ", "->"),
        TOY.replace("'the'", "‘the’").replace('''"'s"''', "“’s”"),
        "V -> 'saw'\n%start S\n" + TOY,
    ],
)
def test_how_rules_were_saved_changes_nothing(ctdist, saved, content):
    for lines in (LINES, LINES.replace("'", "’")):
        counts = ctdist("grammar", "count", "--grammar", saved(content), saved(lines, "text"))
        assert counts.split() == ["5", "1", "0", "0", "1"]


def test_arithmetic_is_not_taken_for_a_treebank(ctdist, saved):
    rules, text = saved("E -> E '+' E | '(' E ')' | '1'"), saved("( ( 1 + 1 + 1 ) + 1 )\n(1 + 1)", "text")
    assert ctdist("grammar", "count", "--grammar", rules, text).split() == ["2", "1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("S -> 'a'\nS 'b'", "rules:2: a rule is a name"),
        ("S -> 'a", "rules:1: cannot read"),
        ("S -> 'a' -> 'b'", "rules:1: cannot read '->'"),
        ("S -> [1] 'a'", "rules:1: cannot read"),
        ("S -> 'a' \\", "rules:1: cannot read"),
        ("S -> 'a' |", "rules:1: S rewrites to nothing"),
        ("S -> 'a' [1]\nA -> 'a'", "rules:2: either every rule"),
        ("S -> 'a' [0.5]\nS -> 'a' [0.5]", "rules:2: S -> 'a' has a probability on line 1"),
        ("S -> A [1]\nA -> 'a' [0.5]", "rules:2: A's probabilities sum to 0.5"),
        ("S -> 'a' | S", "rules:1: the unary cycle S -> S"),
        ("S -> A\nA -> B | 'a'\nB -> S", "rules:3: the unary cycle S -> A -> B -> S"),
        ("%start T\nS -> 'a'", "no rule rewrites the start symbol, T"),
        ("# nothing", "has no rules"),
        ("S -> 'é'".encode("latin-1"), "rules:1: not utf-8 text; name its encoding with --encoding"),
        ("# ctdist grammar 2\nS -> 'a'", "has format version 2"),
        ("# ctdist grammar 1\nS -> 'a' [1]\n#: [1,", "rules:3: this count of head words is damaged"),
    ],
)
def test_faulty_rules_are_named(refused, saved, content, message):
    assert message in refused("grammar", "count", "--grammar", saved(content), saved("a", "text"))


def test_a_sentence_over_the_limit_is_refused_or_flagged(ctdist, refused, saved):
    arguments = "--grammar", saved("S -> S S | 'a'"), saved("a " * 5001, "text")
    assert "text:1: 5,001 tokens, over" in refused("grammar", "count", *arguments)
    assert ctdist("grammar", "parse", *arguments).startswith("(NOPARSE (T a)")


def test_counting_reads_a_pipe_and_needs_no_torch(saved):
    code = "import sys; from ctdist import cli; cli.main(sys.argv[1:]); print('torch' in sys.modules)"
    command = [sys.executable, "-c", code, "grammar", "count", "--grammar", saved(TOY)]
    done = subprocess.run(command, input="I saw I\n", capture_output=True, text=True)
    assert done.stdout.split() == ["1", "False"]
