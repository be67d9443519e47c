import gzip
import json
import pickle

import datasets
import pyarrow as pa
import pyarrow.parquet
import pytest
from conftest import sample_lines

from ctdist.corpus import sharding, shards

PROSE = "AT&T rose 5%. Mr. Lee didn't sell."
WORDS = [["AT&T", "rose", "5", "%", "."], ["Mr.", "Lee", "did", "n't", "sell", "."]]
SGML = """<DOC id="A.1" type="advis" >
<TEXT>
Editors: this is not a story.
</TEXT>
</DOC>
<DOC id="A.2" type="story" >
<HEADLINE>
Shares rise
</HEADLINE>
<DATELINE>
NEW YORK
</DATELINE>
<TEXT>
<P>
AT&AMP;T rose
5%. Mr. Lee
didn't sell.
</P>
</TEXT>
</DOC>
"""
FORMS = {
    "text": PROSE,
    "sgml": SGML,
    "inline": '<DOC type="story"><TEXT><P>AT&amp;T rose 5%.</P><P>Mr. Lee didn\'t sell.</P></TEXT></DOC>',
    "doc": "<doc>\nAT&T rose 5 % .\n</doc>\n<doc>\nMr. Lee did n't sell .\n</doc>\n",
    "jsonl": json.dumps({"id": 1, "text": PROSE}) + '\n{"text": null}\n',
    "tokens": "\n".join(json.dumps({"words": words}) for words in WORDS),
    "treebank": "( (S\n (NP (N AT&T) (-NONE- *)) (V rose) (C 5) (N %) (. .)) )\n"
    "(TOP (S (N Mr.) (N Lee) (V did) (R n't) (V sell) (. .)))",
}
SAVED = {
    "clean": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "windows": lambda text: ("\r\n" + text.replace("\n", " \r\n\r\n")).encode("utf-8-sig"),
}


@pytest.fixture
def shard(ctdist, tmp_path):
    def run(*arguments, out="out"):
        ctdist("shard", *arguments, "--out", tmp_path / out)
        run.manifest = json.loads((tmp_path / out / "manifest.json").read_text())
        return list(datasets.load_from_disk(tmp_path / out)["words"])

    return run


def write(folder, content, name="23.auto.clean"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_words(shard, tmp_path, form, saved):
    assert shard(write(tmp_path, SAVED[saved](FORMS[form]))) == WORDS


def test_parquet_datasets_and_shards_are_inputs(shard, tmp_path):
    (tmp_path / "data").mkdir()
    pyarrow.parquet.write_table(pa.table({"body": [PROSE]}), tmp_path / "data/train.parquet")
    write(tmp_path / "data", "Not part of the corpus.", "README.md")
    assert shard(tmp_path / "data", "--column", "body") == WORDS
    assert shard(f"hf:{tmp_path / 'data'}", "--column", "body", out="hub") == WORDS
    assert shard(tmp_path / "out", out="again") == WORDS


@pytest.mark.parametrize(
    "line", ["(AP) Shares rose", "(AP Photo)", "((Reuters newsroom)) said", "{sic} so", "(1) (a) one"]
)
def test_prose_that_opens_with_a_bracket_is_prose(shard, tmp_path, line):
    assert "".join(word for words in shard(write(tmp_path, line)) for word in words) == line.replace(" ", "")


def test_options_override_reading(shard, tmp_path):
    path = write(tmp_path, "(S (NP café.))".encode("latin-1"))
    assert shard(path, "--format", "text", "--tokenized", "--encoding", "latin-1") == [
        ["(S", "(NP", "café.))"]
    ]


def test_the_manifest_counts_up_to_the_limit(shard, tmp_path):
    first = write(tmp_path, SGML, "a")
    second = write(tmp_path, "Hi\n...\na b c d e f g\na b c\nunread\nx y z\n", "b")
    words = shard(first, second, "--min-words", 3, "--max-words", 5, "--limit", 3)
    assert words == [*WORDS, ["a", "b", "c"]]
    assert shard.manifest["dropped"] == {"too_short": 1, "no_words": 1, "too_long": 1}
    assert (shard.manifest["kept"], shard.manifest["skipped"]) == (3, {"advis_documents": 1})


def test_workers_keep_the_order_across_shards(shard, tmp_path, monkeypatch):
    path = write(tmp_path, "\n".join(sample_lines()))
    expected = shard(path, "--workers", 0, out="serial")
    monkeypatch.setattr(sharding, "_CHUNK_SIZE", 5_000)
    monkeypatch.setattr(shards, "SHARD_SENTENCES", 500)
    assert shard(path, "--workers", 2) == expected
    assert len(shard.manifest["shards"]) > 2
    mapped = pickle.loads(pickle.dumps(shards.Shards(tmp_path / "out")))
    assert [mapped[row] for row in range(len(expected))] == expected
    assert shard(path, "--workers", 2, "--limit", 1500, out="first") == expected[:1500]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "bad: the corpus is empty"),
        (gzip.compress(("\n".join(sample_lines())).encode())[:-2000], "the gzip file is truncated"),
        (b"fine\ncaf\xe9\n", "bad:2: not utf-8 text; name its encoding with --encoding"),
        ("text".encode("utf-16"), "bad:1: not utf-8"),
        (SGML[:-8], "bad:6: this <DOC> is never closed"),
        ("<doc>\na b\n", "bad:1: this <doc> is never closed"),
        ('{"text": "a"}\n{"text": \n', "bad:2: not JSON"),
        ('{"body": "a"}\n', "bad:1: no field 'text'; choose with --column from: body"),
        ('{"text": 3}\n', "bad:1: 'text' is neither"),
        ("(S (N a))\n(S (N a)\n", "bad:2: unbalanced"),
        (b"PAR1\x15 cut", "bad: unreadable Parquet"),
    ],
    ids=range(11),
)
def test_bad_input_leaves_no_output(refused, tmp_path, content, message):
    assert message in refused("shard", write(tmp_path, content, "bad"), "--out", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["bad"]


def test_other_shards_are_not_overwritten(shard, refused, tmp_path):
    path = write(tmp_path, PROSE)
    assert shard(path) == shard(path) == WORDS
    assert "shards of other inputs" in refused("shard", path, "--limit", 1, "--out", tmp_path / "out")
    assert "inside the input" in refused("shard", tmp_path, "--out", tmp_path / "nested")


def test_damaged_or_newer_shards_are_named(shard, refused, tmp_path):
    shard(write(tmp_path, PROSE))
    data = tmp_path / "out/data-00000.arrow"
    data.write_bytes(data.read_bytes()[:-60])
    assert "data-00000.arrow: damaged" in refused("shard", tmp_path / "out", "--out", tmp_path / "copy")
    write(tmp_path / "out", json.dumps(shard.manifest | {"format_version": 99}), "manifest.json")
    assert "format version 99" in refused("shard", tmp_path / "out", "--out", tmp_path / "copy")
