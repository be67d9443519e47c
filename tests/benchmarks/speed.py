"""Times each kind of work beside its baseline. docs/performance.md describes the rows.

    python tests/benchmarks/speed.py [ROW ...] [--model NAME_OR_DIR] [--text P ...]

With no options it downloads nothing: the judge has roberta-base's shape and random weights. That
suits every row but `parse` and `refine`, whose pruning saves what a trained judge lets it save.
"""

import argparse
import tempfile
from functools import partial
from importlib.util import find_spec

import commands
import generators
import grammars
import judges
import students
import torch
from harness import HEADER, compare, machine, product_rate

from ctdist.options import SAMPLE_TEXT, SAMPLE_TREES


def rows(options):
    """Each row's sides, workloads and repeats. Whole charts take long enough to be timed once."""
    words, repeats = options.words, options.repeats
    peers = {"supar": commands.supar_cky, "torch_struct": commands.torch_struct_cky}
    shard = {"datasets.map": partial(commands.sharding, False), "ctdist": partial(commands.sharding, True)}

    def urnng(paper):
        plain = partial(generators.plain, paper)
        sides = {"plain, fp32": partial(plain, False), "plain": partial(plain, True)}
        return sides | {"ctdist": partial(generators.ours, paper)}, [*words, "2-60"], min(3, repeats)

    return {
        "exact": ({"transformers": judges.plain_scoring, "ctdist": judges.our_scoring}, words, repeats),
        "parse": (
            {"--exact": partial(judges.parsing, True), "ctdist": partial(judges.parsing, False)},
            [*words, "2-30"],
            1,
        ),
        "refine": (
            {"transformers": judges.plain_refinement, "ctdist": judges.our_refinement},
            [*words, "3-40"],
            1,
        ),
        "realfake": (
            {"Trainer": judges.trainer_realfake, "ctdist": judges.our_realfake},
            [*words, "8-40"],
            3,
        ),
        "student": ({"transformers": students.plain, "ctdist": students.ours}, [*words, "2-100"], repeats),
        "lines": ({"ctdist": students.command}, options.lines, 1),
        "urnng": urnng(paper=False),
        "urnng-650": urnng(paper=True),
        "cfg": (
            {name: partial(grammars.nltk_chart, name) for name in grammars.CHARTS}
            | {"ctdist": grammars.count},
            ["all"],
            1,
        ),
        "pcfg": ({"nltk Viterbi": grammars.nltk_viterbi, "ctdist": grammars.best}, words, 1),
        "batching": ({"ctdist": judges.batching}, ["8-40"], repeats),
        "shard": (shard, options.sizes[:1], 1),
        "shard-all": ({"ctdist": shard["ctdist"]}, options.sizes[1:], 1),
        "cky": (
            {name: side for name, side in peers.items() if find_spec(name)} | {"ctdist": commands.our_cky},
            words,
            repeats,
        ),
        "evaluate": ({"ctdist": commands.evaluating}, [options.trees], 3),
        "help": ({"ctdist": commands.helping}, [""], repeats),
    }


def main():
    hardware = machine("auto")
    scale = 1 if hardware.device.type == "cpu" else 200
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", help="default: all")
    parser.add_argument("--model", help="a judge, or an encoder's name")
    parser.add_argument("--rnng", help="an RNNG with a BiLSTM, for `urnng` (default: a random one)")
    parser.add_argument("--text", nargs="+", default=[SAMPLE_TEXT], help="sentences for the judge")
    parser.add_argument("--raw", nargs="+", help="prose to shard and to batch (default: --text)")
    parser.add_argument("--gold", nargs="+", default=[SAMPLE_TREES], help="trees to evaluate, and for `pcfg`")
    parser.add_argument(
        "--words", nargs="*", default=["10", "20", "40"], help="lengths, or ranges as in 8-40"
    )
    parser.add_argument("--precision", default="auto", choices=["auto", "fp32", "bf16", "int8"])
    parser.add_argument("--kernels", default="auto", choices=["auto", "compiled"], help="for our training")
    parser.add_argument(
        "--tokens", type=int, default=10_000 * scale, help="in a timing of `exact` or `student`"
    )
    parser.add_argument("--chart-tokens", type=int, default=200_000 * scale, help="in `parse` and `refine`")
    parser.add_argument(
        "--steps",
        type=int,
        default=2 if scale == 1 else 50,
        help="in a timing of `realfake`, and half of `urnng`'s",
    )
    parser.add_argument("--sizes", nargs="+", default=["0.5M", "5M"], help="sentences to shard")
    parser.add_argument("--lines", nargs="+", default=["10000"], help="for a student's `ctdist parse`")
    parser.add_argument("--cfg", nargs=2, metavar="P", help="rules and sentences (default: a toy's)")
    parser.add_argument("--treebank", nargs="+", default=[SAMPLE_TREES], help="to estimate `pcfg`'s grammar")
    parser.add_argument("--trees", default="40000")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    known = rows(options)
    if unknown := set(options.rows) - set(known):
        parser.error(f"no row {unknown.pop()}; there are {', '.join(known)}")

    precisions = [hardware.dtype, *["int8"] * hardware.int8]
    rates = ", ".join(f"{product_rate(p) / 1e12:.2f} in {str(p).removeprefix('torch.')}" for p in precisions)
    where = torch.cuda.get_device_name() if scale > 1 else f"{hardware.lanes} cores"
    print(
        f"{options.model or 'random weights'}, {where}; matrix products, 10^12 operations a second: {rates}"
    )
    print(HEADER)
    with tempfile.TemporaryDirectory() as options.scratch:
        options.model = options.model or judges.random_model(options, tempfile.mkdtemp(dir=options.scratch))
        for name in options.rows or known:
            sides, workloads, repeats = known[name]
            compare(name, sides, options, workloads, repeats)


if __name__ == "__main__":
    main()
