"""The `ctdist` command. A stage's module is imported only once its options are read, to start quickly."""

import importlib
import logging
import os
import sys
from collections.abc import Sequence

from tqdm import tqdm

import ctdist
from ctdist import options
from ctdist.arguments import parse_options
from ctdist.errors import InputError

COMMANDS: dict[str, tuple[type[options.Options], str]] = {
    "run": (options.RunOptions, "ctdist.pipeline"),
    "shard": (options.ShardOptions, "ctdist.corpus.sharding"),
    "realfake": (options.RealFakeOptions, "ctdist.realfake"),
    "refine": (options.RefineOptions, "ctdist.refine"),
    "parse": (options.ParseOptions, "ctdist.parsing.command"),
    "evaluate": (options.EvaluateOptions, "ctdist.evaluation.command"),
}


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


def _dispatch(arguments: Sequence[str]) -> None:
    command = arguments[0] if arguments else "--help"
    if command in ("-h", "--help"):
        print("usage: ctdist COMMAND [--help] [OPTIONS]\n\nLearn to parse English with no treebank.\n")
        for name, (kind, _) in COMMANDS.items():
            print(f"  {name:10}{kind.__doc__}")
    elif command == "--version":
        from importlib.metadata import version

        print("ctdist", version("ctdist"))
    elif command in COMMANDS:
        kind, module = COMMANDS[command]
        chosen = parse_options(command, kind, arguments[1:])
        importlib.import_module(module).main(chosen)
    else:
        raise InputError(f"unknown command {command!r}; choose from {', '.join(COMMANDS)}")


def main(arguments: Sequence[str] | None = None) -> int:
    log = logging.getLogger(ctdist.__name__)
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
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
        print(f"ctdist: error: {message}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("ctdist: interrupted", file=sys.stderr)
        return 130
    return 0
