"""A PCFG by relative frequency, from labelled trees."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from ctdist.grammar import heads, names, words
from ctdist.grammar.notation import Rule, Rules, Word
from ctdist.grammar.options import EstimateOptions
from ctdist.trees import Tree, category


class Phrase(NamedTuple):
    name: str
    label: str
    head: int
    """Its head word's place."""


Step = tuple[Phrase, Sequence[Phrase]]


def _outwards(whole: Phrase, children: Sequence[Phrase], at: int, siblings: int) -> Iterator[Step]:
    """The phrase, a child at a time from its edges in to its head. Each part recalls the last few."""
    order = [(child, "<") for child in children[:at]] + [(child, ">") for child in children[:at:-1]]
    above, seen = whole, []
    for child, side in order:
        seen.append(side + names.escape(child.label))
        recalled = "".join(seen[len(seen) - min(siblings, len(seen)) :])
        part = whole._replace(name=f"{whole.name}{side}{names.escape(children[at].label)}{recalled}")
        yield above, [child, part] if side == "<" else [part, child]
        above = part
    yield above, [children[at]]


def _steps(tree: Tree, tags: Sequence[str], parent: bool, siblings: int | None) -> Iterator[Step]:
    """The rules above the parts of speech, which have the names in `tags`."""
    n, children = len(tree.words), tree.children()
    labels = [category(node.label) for node in tree.nodes]
    above = {child: labels[index] for index, own in enumerate(children) for child in own}
    phrases = dict(enumerate(map(Phrase, tags, tree.tags, range(n))))
    chains = set()
    for index in reversed(range(len(labels))):
        below, name = [phrases[child] for child in children[index]], names.escape(labels[index])
        at = heads.head(labels[index], [child.label for child in below])
        if len(below) == 1 and children[index][0] >= n:
            # A chain of only children is one symbol down to its last link, so that no cycle can arise.
            chains.add(n + index)
            name += "/"
            if children[index][0] in chains:
                name += below[0].name.partition("^")[0]
        if parent and index:
            name += f"^{names.escape(above[n + index])}"
        phrases[n + index] = Phrase(name, labels[index], below[at].head)
    for index, own in enumerate(children):
        if index and n + index in chains and n + index - 1 in chains:
            continue
        while n + index in chains and own[0] in chains:
            own = children[own[0] - n]
        whole, below = phrases[n + index], [phrases[child] for child in own]
        if siblings is None or len(below) == 1:
            yield whole, below
        else:
            yield from _outwards(whole, below, [child.head for child in below].index(whole.head), siblings)
    yield Phrase(names.START, "", -1), [phrases[n if labels else 0]]


def normalized(counts: Mapping[Rule, float]) -> dict[Rule, float]:
    totals: dict[str, float] = defaultdict(float)
    for rule, count in counts.items():
        totals[rule.left] += count
    return {rule: count / totals[rule.left] for rule, count in counts.items()}


def _tag_names(tree: Tree, labels: Container[str]) -> list[str]:
    """A tag that is also a phrase's label gets a name of its own."""
    return [names.escape(tag) + "^" * (tag in labels) for tag in tree.tags]


def estimate(trees: Sequence[Tree], options: EstimateOptions) -> Rules:
    known = words.vocabulary((tree.words for tree in trees), options.rare)
    labels = {category(node.label) or "ROOT" for tree in trees for node in tree.nodes}
    siblings = 1 if options.siblings is None and options.lexicalise else options.siblings
    counts: dict[Rule, float] = defaultdict(float)
    tagged: dict[str, Counter[str]] = defaultdict(Counter)
    events: Counter[tuple[str, ...]] = Counter()
    for tree in trees:
        tags, spelled = _tag_names(tree, labels), words.as_known(tree.words, known)
        for tag, word in zip(tags, spelled, strict=True):
            tagged[word][tag] += 1
        # The start symbol has no head, and takes the last of these.
        lexical = [*zip(tags, spelled, strict=True), ("", "")]
        for whole, below in _steps(tree, tags, options.parent, siblings):
            right = tuple(child.name for child in below)
            counts[Rule(whole.name, right)] += 1
            if options.lexicalise:
                other = next((child.head for child in below if child.head != whole.head), -1)
                events[whole.name, " ".join(right), *lexical[whole.head], *lexical[other]] += 1
    for word, own in (words.smoothed(tagged) if options.rare else tagged).items():
        counts.update({Rule(tag, (Word(word),)): count for tag, count in own.items()})
    rows = [[count, *event] for event, count in events.items()]
    return Rules(names.START, normalized(counts), estimated=True, events=rows)
