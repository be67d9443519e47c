"""The `ctdist` command. A stage's module is imported only once its options are read, to start quickly."""

import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from tqdm import tqdm

import ctdist
from ctdist import options
from ctdist.arguments import parse_options
from ctdist.errors import InputError, Stopped
from ctdist.grammar.options import COMMANDS as GRAMMAR_COMMANDS

COMMANDS: dict[str, tuple[type[options.Options], str]] = {
    "run": (options.RunOptions, "ctdist.pipeline.command"),
    "shard": (options.ShardOptions, "ctdist.corpus.sharding"),
    "realfake": (options.RealFakeOptions, "ctdist.realfake"),
    "refine": (options.RefineOptions, "ctdist.refine"),
    "distill": (options.DistillOptions, "ctdist.distill"),
    "rnng": (options.RnngOptions, "ctdist.rnng"),
    "parse": (options.ParseOptions, "ctdist.parse"),
    "ensemble": (options.EnsembleOptions, "ctdist.ensemble"),
    "rerank": (options.RerankOptions, "ctdist.rerank"),
    "score": (options.ScoreOptions, "ctdist.score"),
    "sample": (options.SampleOptions, "ctdist.generate"),
    "evaluate": (options.EvaluateOptions, "ctdist.evaluation.command"),
    "acceptability": (options.AcceptabilityOptions, "ctdist.acceptability"),
    "explain": (options.ExplainOptions, "ctdist.explain"),
    "report": (options.ReportOptions, "ctdist.report.command"),
    "export": (options.ExportOptions, "ctdist.export"),
    "fetch": (options.FetchOptions, "ctdist.fetch"),
}


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


def _grammar(command: str = "--help", *arguments: str) -> None:
    if command in ("-h", "--help"):
        print("usage: ctdist grammar COMMAND [--help] [OPTIONS]\n")
        for name, kind in GRAMMAR_COMMANDS.items():
            print(f"  {name:15}{kind.__doc__}")
    elif command in GRAMMAR_COMMANDS:
        chosen = parse_options(f"grammar {command}", GRAMMAR_COMMANDS[command], arguments)
        getattr(importlib.import_module("ctdist.grammar.commands"), command)(chosen)
    else:
        raise InputError(f"unknown command 'grammar {command}'; choose from {', '.join(GRAMMAR_COMMANDS)}")


def _dispatch(arguments: Sequence[str]) -> None:
    command = arguments[0] if arguments else "--help"
    if command in ("-h", "--help"):
        print("usage: ctdist COMMAND [--help] [OPTIONS]\n\nLearn to parse English with no treebank.\n")
        for name, (kind, _) in COMMANDS.items():
            print(f"  {name:15}{kind.__doc__}")
        print(f"  {'grammar':15}Parse with written rules, or with a PCFG estimated from trees.")
        print(f"  {'slurm':15}Run a command across a Slurm allocation, as the scripts in slurm/ do.")
    elif command == "grammar":
        _grammar(*arguments[1:])
    elif command == "slurm":
        importlib.import_module("ctdist.cluster").main(arguments[1:])
    elif command == "--version":
        from importlib.metadata import version

        print("ctdist", version("ctdist"))
    elif command in COMMANDS:
        kind, module = COMMANDS[command]
        chosen = parse_options(command, kind, arguments[1:])
        importlib.import_module(module).main(chosen)
    else:
        raise InputError(f"unknown command {command!r}; choose from {', '.join(COMMANDS)}, grammar, slurm")


def _say(message: str) -> None:
    rank = f" (rank {os.environ['RANK']})" if os.environ.get("WORLD_SIZE", "1") != "1" else ""
    # One write, so that ranks do not mix their lines.
    sys.stderr.write(f"ctdist: {message}{rank}\n")


def main(arguments: Sequence[str] | None = None) -> int:
    log = logging.getLogger(ctdist.__name__)
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.WARNING)
    log.handlers, log.propagate = [_AboveBars()], False
    try:
        _dispatch(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and named else error
        _say(f"error: {message}")
        return 2
    except RuntimeError as error:
        if "gloo/transport" not in str(error) and "torch.distributed" not in type(error).__module__:
            raise
        # NCCL gives its cause last.
        _say(f"error: lost contact with another rank: {' '.join(str(error).split())}")
        return 1
    except Stopped as stop:
        number, outcome = stop.args
        log.info("Stopped by %s: %s", signal.Signals(number).name, outcome)
        return 128 + number
    except KeyboardInterrupt:
        _say("interrupted")
        return 130
    return 0


def run(arguments: Sequence[str] | None = None) -> NoReturn:
    status = main(arguments)
    if "WORLD_SIZE" in os.environ:
        # Everything is written. Tearing down process groups can hang on a dead peer, or abort.
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)
