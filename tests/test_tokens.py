import pytest
from conftest import sample_lines
from hypothesis import given
from hypothesis import strategies as st
from nltk.tokenize import NLTKWordTokenizer

from ctdist.corpus.normalize import normalize
from ctdist.corpus.tokens import tokenize


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Mr. Lee can't pay $4.50, or 3,000.5%.", "Mr. Lee ca n't pay $ 4.50 , or 3,000.5 % ."),
        (
            "S&P's U.S.-based arm (est. US$5) left the U.S.",
            "S&P 's U.S.-based arm ( est. US$ 5 ) left the U.S.",
        ),
        ("“They’re late—again…” O’Neil said.", "“ They ’re late — again … ” O’Neil said ."),
        ('He said: "We cannot go at 10:30."', 'He said : " We can not go at 10:30 . "'),
        ("The workers' cafe\u0301 in हिन्दी", "The workers ' cafe\u0301 in हिन्दी"),
        ("`` It does n't , '' said -LRB- Acme Corp. .", "`` It does n't , '' said -LRB- Acme Corp. ."),
        ("See https://example.org/a?b=1.", "See https://example.org/a?b=1 ."),
    ],
)
def test_treebank_conventions(text, tokens):
    assert tokenize(text) == tokens.split()


@given(st.text() | st.text("ant'’.,-$ \"S1\u00a0"))
def test_every_character_is_kept(text):
    assert "".join(tokenize(text)) == "".join(text.split())


def test_ordinary_prose_agrees_with_nltk():
    lines, reference = sample_lines(), NLTKWordTokenizer()
    same = sum(
        tokenize(line) == [{"``": '"', "''": '"'}.get(token, token) for token in reference.tokenize(line)]
        for line in lines
    )
    assert same / len(lines) > 0.99


@pytest.mark.parametrize(
    ("tokens", "seen"),
    [
        ("`` The Firm -LRB- ABC -RRB- fell , '' he said .", "the firm ( abc ) fell , he said"),
        ("He asked “ why ? ”", "he asked why"),
        ("They ’re here — now", "they 're here -- now"),
        ("The workers ' plan was ' odd ' today", "the workers ' plan was odd today"),
        ("It is Acme ( NYSE ) .", "it is acme ( nyse )"),
        ("( He left . )", "( he left"),
        ("? ! ''", ""),
    ],
)
def test_what_the_judge_sees(tokens, seen):
    assert normalize(tokens.split()).words == seen.split()
