"""Which child heads a Penn Treebank phrase, by the table in Collins (1999, Appendix A)."""

from collections.abc import Sequence

# Each search goes from the left (>) or the right (<), for any of the labels that bars join.
_NOUN = "<NN|NNP|NNPS|NNS|NX|POS|JJR >NP <$|ADJP|PRN <CD <JJ|JJS|RB|QP <"
_SEARCHES = {"NP": _NOUN.split(), "NX": _NOUN.split(), "NML": _NOUN.split()} | {
    label: [row[0] + wanted for wanted in [*row[1:].split(), ""]]
    for label, row in {
        "ADJP": "> NNS QP NN $ ADVP JJ VBN VBG ADJP JJR NP JJS DT FW RBR RBS SBAR RB",
        "ADVP": "< RB RBR RBS FW ADVP TO CD JJR JJ IN NP JJS NN",
        "CONJP": "< CC RB IN",
        "FRAG": "<",
        "LST": "< LS :",
        "NAC": "> NN NNS NNP NNPS NP NAC EX $ CD QP PRP VBG JJ JJS JJR ADJP FW",
        "PP": "< IN TO VBG VBN RP FW",
        "PRT": "< RP",
        "QP": "> $ IN NNS NN JJ RB DT CD NCD QP JJR JJS",
        "RRC": "< VP NP ADVP ADJP PP",
        "S": "> TO IN VP S SBAR ADJP UCP NP",
        "SBAR": "> WHNP WHPP WHADVP WHADJP IN DT S SQ SINV SBAR FRAG",
        "SBARQ": "> SQ S SINV SBARQ FRAG",
        "SINV": "> VBZ VBD VBP VB MD VP S SINV ADJP NP",
        "SQ": "> VBZ VBD VBP VB MD VP SQ",
        "UCP": "<",
        "VP": "> TO VBD VBN MD VBZ VB VBG VBP VP ADJP NN NNS NP",
        "WHADJP": "> CC WRB JJ ADJP",
        "WHADVP": "< CC WRB",
        "WHNP": "> WDT WP WP$ WHADJP WHPP WHNP",
        "WHPP": "< IN TO FW",
    }.items()
}
_PUNCTUATION = frozenset(", . : `` '' -LRB- -RRB-".split())


def head(label: str, children: Sequence[str]) -> int:
    """Failing the table, it is the first child that is not punctuation."""
    for search in _SEARCHES.get(label, [">"]):
        wanted = search[1:].split("|")
        for at in range(len(children))[:: 1 if search[0] == ">" else -1]:
            if children[at] in wanted or (len(search) == 1 and children[at] not in _PUNCTUATION):
                return at
    return 0
