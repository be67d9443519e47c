"""Files as people save them give the clean file's result in every command. Our readers are fuzzed."""

import gzip
import json
import re
import subprocess
import sys
import unicodedata
from collections import Counter
from html import escape
from pathlib import Path

import nltk
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_api import RNNG, STUDENT

from ctdist.corpus.gigaword import read_sgml
from ctdist.corpus.shards import Shards
from ctdist.errors import InputError
from ctdist.trees import read_trees

TEXT = """The café in 東京 didn't open -- he said.
"Prices rose," the bank's owners said.
It was Привет again.
"""
TREES = """(S (NP (DT The) (NN café)) (VP (VBD did) (RB n't) (VP (VB open) (NP (NNP 東京)))) (. .))
(S (NP (JJ well) (HYPH -) (JJ known) (NNS firms)) (VP (VBD said) (NP (SYM <s>) (NFP :--RRB-))) (. .))
(S (NP (PRP It)) (VP (VBD was) (ADJP (-LRB- -LRB-) (RB not) (-RRB- -RRB-) (JJ late))) (. .))
"""
CONTENT = {
    "text": TEXT,
    "trees": TREES,
    "cola": "".join(f"x\t{i % 2}\t\t{line}\n" for i, line in enumerate(TEXT.splitlines())),
    "pairs": "".join(
        json.dumps({"sentence_good": line, "sentence_bad": "so " + line}, ensure_ascii=False) + "\n"
        for line in TEXT.splitlines()
    ),
}
SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "blank lines": lambda text: ("\n \n" + text.replace("\n", " \n\t\n")).encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-8-sig")),
    "odd spaces": lambda text: re.sub(r"(?<=[a-z)]) (?=[a-z(])", "\u00a0 ", text).encode(),
}
GRAMMAR = Path(__file__).parent / "stored" / "grammar-1.pcfg"
TINY = ["--steps", 1, "--precision", "fp32", "--out", "out"]
COMMANDS = {
    "parse": ("text", ["parse", "--model", STUDENT]),
    "parse tokens": ("text", ["parse", "--model", RNNG, "--tokenized"]),
    "parse a treebank": ("trees", ["parse", "--model", STUDENT]),
    "shard": ("text", ["shard", "--workers", 0, "--out", "out"]),
    "score": ("text", ["score", "--model", "JUDGE"]),
    "perplexity": ("text", ["score", "--model", RNNG]),
    "cola": ("cola", ["acceptability", "--model", "JUDGE"]),
    "pairs": ("pairs", ["acceptability", "--model", RNNG]),
    "evaluate": ("trees", ["evaluate", "--details", "--baseline", "right", "--gold"]),
    "predictions": ("trees", ["evaluate", "--details", "--gold", "../clean trees", "--pred"]),
    "ensemble": ("trees", ["ensemble"]),
    "rerank": ("trees", ["rerank", "--model", RNNG]),
    "explain": ("trees", ["explain", "--model", "JUDGE", "--number", 2, "--gold"]),
    "grammar parse": ("text", ["grammar", "parse", "--grammar", GRAMMAR]),
    "grammar estimate": ("trees", ["grammar", "estimate", "--lexicalise", "--out", "out"]),
    "distill": ("trees", ["distill", "--encoder", "JUDGE", *TINY, "--trees"]),
    "rnng": ("trees", ["rnng", "--width", 4, "--stage", "supervised", *TINY, "--trees"]),
    "realfake": (
        "text",
        ["realfake", "--encoder", "JUDGE", "--min-words", 3, "--workers", 0, *TINY, "--corpus"],
    ),
}


@pytest.fixture
def attempt(model, tmp_path, monkeypatch):
    """Gives a command's arguments, in a new folder whose one file has this content."""
    (tmp_path / "clean trees").write_text(TREES)

    def prepare(command, content):
        folder = tmp_path / f"try {len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        monkeypatch.chdir(folder)
        Path("my file").write_bytes(content)
        return [*(model if word == "JUDGE" else word for word in COMMANDS[command][1]), "my file"]

    return prepare


@pytest.fixture
def result(ctdist, attempt):
    def run(command, content):
        said = ctdist(*attempt(command, content))
        if command == "shard":
            return list(Shards(Path("out")))
        if command == "grammar estimate":
            return Path("out").read_bytes()
        return said or Path("out/model/model.safetensors").read_bytes()

    return run


@pytest.mark.parametrize("command", COMMANDS)
def test_how_a_file_was_saved_changes_nothing(result, refused, attempt, command):
    content = CONTENT[COMMANDS[command][0]]
    clean = result(command, content.encode())
    for name, save in SAVED.items():
        assert result(command, save(content)) == clean, name
    for encoded in (content.encode("cp1252", "replace"), content.encode("utf-16")):
        assert "my file:1: not utf-8 text; name its encoding with --encoding" in refused(
            *attempt(command, encoded)
        )


@pytest.mark.parametrize("command", [name for name, (kind, _) in COMMANDS.items() if kind == "trees"])
def test_a_treebanks_conventions_change_nothing(result, command):
    lines = TREES.splitlines()
    traced = TREES.replace("(VP (VBD", "(VP (NP (-NONE- *T*-1)) (VBD")
    forms = [traced, "\n".join(nltk.Tree.fromstring(line).pformat(20).replace("  ", "\t") for line in lines)]
    forms += ["\n".join(f"({root} {line})" for line in lines) for root in ("TOP", "ROOT", "")]
    # It prints the labels that it is given.
    forms += [TREES.replace("(NP ", "(NP-SBJ=1 ")] * (command != "rerank")
    clean = result(command, TREES.encode())
    for form in forms:
        assert result(command, form.encode()) == clean, form


@pytest.mark.parametrize("command", ["parse", "score", "perplexity", "realfake", "grammar parse"])
def test_typography_changes_only_the_leaves(result, command):
    curly = (
        TEXT.replace('"P', "“P")
        .replace('"', "”")
        .replace("'", "’")
        .replace(" -- ", "—")
        .replace(" in ", "\tin ")
    )
    clean, found = (result(command, text.encode()) for text in (TEXT, unicodedata.normalize("NFD", curly)))
    if command.endswith("parse"):
        clean, found = (re.sub(r" [^\s()]+\)", " w)", trees) for trees in (clean, found))
    assert found == clean


def test_odd_tokens_come_back(result):
    tokens = "It is (not) :-) <s> </s> [SEP] \\ ok".split()
    (line,) = result("parse tokens", " ".join(tokens).encode()).splitlines()
    leaves = nltk.Tree.fromstring(line).leaves()
    assert [word.replace("-LRB-", "(").replace("-RRB-", ")") for word in leaves] == tokens


def test_a_reader_that_leaves_ends_parse_quietly(tmp_path):
    (tmp_path / "in").write_text(TEXT * 3_000)
    command = [sys.executable, "-m", "ctdist", "parse", "--model", RNNG, tmp_path / "in"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"(X ")
        process.stdout.close()
        assert (len(process.stderr.read().splitlines()), process.wait()) == (1, 141)


def lines_of(text):
    return ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def mutations(valid, pieces):
    """Valid texts, with up to three stretches cut out or replaced."""

    def mutate(text, edits):
        for place, width, piece in edits:
            text = text[: place % len(text)] + piece + text[place % len(text) + width :] or " "
        return text

    edit = st.tuples(st.integers(0, 999), st.integers(0, 3), st.sampled_from(["", "\n", " ", *pieces]))
    return st.builds(mutate, valid, st.lists(edit, max_size=3))


GAPS = st.sampled_from([" ", "\n", "\t "])
WORDS = st.text("aé*-<", min_size=1, max_size=3)
BRACKETS = st.recursive(
    st.builds("({}{}{})".format, st.sampled_from(["NN", ",", "-NONE-"]), GAPS, WORDS),
    lambda inner: st.builds(
        lambda label, gap, children: f"({label}{gap}{gap.join(children)})",
        st.sampled_from(["S", "NP-1", ""]), GAPS, st.lists(inner, min_size=1, max_size=3),
    ),
    max_leaves=8,
)  # fmt: skip


@given(mutations(BRACKETS, ["(", ")", "a", "(S "]))
def test_brackets_are_read_as_nltk_reads_them_or_refused(text):
    try:
        expected = list(nltk.Tree.fromstring(f"(ALL {text})"))
    except ValueError:
        expected = [""]
    sound = all(isinstance(tree, nltk.Tree) and all(map(len, tree.subtrees())) for tree in expected)
    try:
        found = [tree for _, tree in read_trees(lines_of(text), "f")]
    except InputError as error:
        assert not sound and re.match(r"f:\d+: ", str(error))
        return
    assert sound and [list(tree.words) for tree in found] == [tree.leaves() for tree in expected]
    for tree, theirs in zip(found, expected, strict=True):
        phrases = [one for one in theirs.subtrees() if one.height() > 2 or len(one) > 1]
        assert [(label, list(tree.words[a:b])) for label, a, b in tree.nodes] == [
            (one.label(), one.leaves()) for one in phrases
        ]


PARAGRAPHS = st.lists(
    st.lists(st.sampled_from(["It", "rose.", "A&P", "<P>", "é"]), min_size=1, max_size=4), max_size=3
)
DOCUMENTS = st.lists(st.tuples(st.sampled_from(["story", "advis"]), PARAGRAPHS, GAPS), min_size=1, max_size=3)


def sgml(documents):
    return "\n".join(
        f'<DOC id="x" type="{kind}" >{gap}<HEADLINE>{gap}News{gap}</HEADLINE>{gap}<TEXT>'
        + "".join(f"{gap}<P>{gap}{escape(gap.join(words))}{gap}</P>" for words in paragraphs)
        + f"</TEXT>{gap}</DOC>"
        for kind, paragraphs, gap in documents
    )


@given(DOCUMENTS)
def test_sgml_gives_back_its_stories_in_any_layout(documents):
    found = [passage.content.split() for passage in read_sgml(lines_of(sgml(documents)), "f", Counter())]
    assert found == [words for kind, paragraphs, _ in documents if kind == "story" for words in paragraphs]


@given(DOCUMENTS, st.integers(0, 99), st.sampled_from(["drop", "repeat", "cut"]))
def test_sgml_with_a_broken_tag_is_refused_or_loses_nothing(documents, place, damage):
    text = sgml(documents)
    tags = list(re.finditer(r"</?(DOC|TEXT|P)\b[^>]*>", text))
    start, end = tags[place % len(tags)].span()
    broken = {
        "drop": f"{text[:start]} {text[end:]}",
        "repeat": text[:end] + text[start:],
        "cut": text[: end - 1],
    }
    try:
        found = list(read_sgml(lines_of(broken[damage]), "f", Counter()))
    except InputError as error:
        assert re.match(r"f:\d+: ", str(error))
        return
    wanted = [
        word for kind, paragraphs, _ in documents if kind == "story" for own in paragraphs for word in own
    ]
    assert [word for passage in found for word in passage.content.split()] == wanted


def test_deep_nesting_is_refused_before_the_rest_is_read():
    def endless():
        yield from enumerate(["(S " * 100] * 101, 1)
        raise AssertionError("read too far")

    with pytest.raises(InputError, match="f:101: brackets nest deeper"):
        list(read_trees(endless(), "f"))
