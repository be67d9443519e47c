"""From a command line and a recipe to a command's options."""

import argparse
from collections.abc import Collection, Sequence
from dataclasses import fields
from typing import Any, NoReturn

import jsonargparse
import yaml

from ctdist import folders
from ctdist.errors import InputError
from ctdist.options import ExplainOptions, Options, RunOptions, flag

_REQUIRED = {
    "shard": {"paths", "out"},
    "parse": {"model"},
    "distill": {"trees", "out"},
    "rnng": {"out"},
    "score": {"model"},
    "acceptability": {"model", "paths"},
    "explain": {"model"},
    "report": {"paths"},
    "sample": {"model"},
    "rerank": {"model"},
    "ensemble": {"paths"},
    "evaluate": {"gold"},
    "run": {"out"},
    "export": {"paths", "out"},
    "grammar estimate": {"out"},
    "grammar reestimate": {"grammar", "out"},
} | {f"grammar {name}": {"grammar"} for name in ("recognise", "count", "parse", "score", "marginals")}
_SECTIONS = {spec.name: spec.type for spec in fields(RunOptions) if not spec.metadata}
# `run` gives these to its stages, so a recipe cannot set them for one stage alone.
_RUN_WIDE = {spec.name for spec in fields(RunOptions)} | {"trees"}
# The `label` section decides these.
_DECIDED = {"rnng": {"stage", "validation", "limit"}}


class _Parser(jsonargparse.ArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise InputError(" ".join(message.partition("Errors:")[0].split()))


def _add(parser: _Parser, kind: Any, prefix: str = "", skip: Collection[str] = ()) -> None:
    defaults = kind()
    for spec in fields(kind):
        if spec.name in skip:
            continue
        if spec.name in _SECTIONS:
            _add(parser, spec.type, f"{spec.name}.", _RUN_WIDE | _DECIDED.get(spec.name, set()))
            continue
        name, default, text = flag(prefix + spec.name), getattr(defaults, spec.name), spec.metadata["help"]
        if spec.name == "paths":
            parser.add_argument("paths", nargs="*", metavar="P", help=text)
        elif kind is ExplainOptions and spec.type == list[str]:
            # One at a time, or it would swallow the sentence.
            parser.add_argument(name, action="append", default=[], metavar=spec.name.upper(), help=text)
        elif spec.type == list[str]:
            parser.add_argument(name, nargs="+", action="extend", default=[], metavar="P", help=text)
        elif spec.name == "gradient_checkpointing":
            # Its default differs by stage, so it works both bare and with true or false.
            parser.add_argument(name, type=bool, nargs="?", const=True, default=default, help=text)
        elif spec.type is bool and not default:
            parser.add_argument(name, action="store_true", help=text)
        else:
            parser.add_argument(name, type=spec.type, default=default, help=text)


class _Help(argparse.HelpFormatter):
    def _get_help_string(self, action: argparse.Action) -> str:
        shown = action.default not in (None, "", [], argparse.SUPPRESS) and action.default is not False
        return f"{action.help} (default: %(default)s)" if shown else action.help or ""

    def _get_default_metavar_for_optional(self, action: argparse.Action) -> str:
        return "N" if isinstance(action.default, int | float) else action.dest.rpartition(".")[2].upper()


def _parser(command: str, kind: type[Options]) -> _Parser:
    parser = _Parser(
        prog=f"ctdist {command}", description=kind.__doc__, formatter_class=_Help, allow_abbrev=False
    )
    _add(parser, kind)
    return parser


def read_recipe(name: str) -> dict[str, Any]:
    """A recipe's checked settings, under keys such as `refine.steps`."""
    path = folders.named_file(name, "configs", "recipe")
    try:
        recipe = yaml.safe_load(path.read_bytes())
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"{path}:{mark.line + 1 if mark else 1}: not YAML: {getattr(error, 'problem', '')}"
        ) from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path}:1: a recipe maps settings to values")
    entries = []
    for key, node in root.value:
        if key.value in _SECTIONS and isinstance(node, yaml.MappingNode):
            entries += [
                (f"{key.value}.", inner, recipe[key.value].get(inner.value)) for inner, _ in node.value
            ]
        else:
            entries.append(("", key, recipe.get(key.value)))
    parser, values = _parser("run", RunOptions), {}
    defaults = parser.get_defaults()
    known = set(defaults.keys()) - {"config"}
    for prefix, key, value in entries:
        setting = prefix + key.value.replace("-", "_")
        where = f"{path}:{key.start_mark.line + 1}"
        if setting not in known:
            raise InputError(f"{where}: unknown setting {setting}")
        if isinstance(defaults[setting], list):
            values[setting] = value if isinstance(value, list) else [value]
            if not all(isinstance(item, str) for item in values[setting]):
                raise InputError(f"{where}: {setting} must be a path or a list of paths")
            continue
        try:
            values[setting] = parser.parse_object({setting: value})[setting]
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    return values


def parse_options[Chosen: Options](command: str, kind: type[Chosen], arguments: Sequence[str]) -> Chosen:
    """The command line overrides the recipe, which overrides the defaults."""
    parser = _parser(command, kind)
    values = parser.parse_args(list(arguments)).as_dict()
    if values.get("config"):
        known = set(parser.get_defaults().keys())
        own = {key.removeprefix(f"{command}."): value for key, value in read_recipe(values["config"]).items()}
        # A repeated flag extends its list, which must not begin with the recipe's.
        replaced = {key for key, value in values.items() if isinstance(value, list) and value}
        parser.set_defaults({key: value for key, value in own.items() if key in known - replaced})
        values = parser.parse_args(list(arguments)).as_dict()
    for name in sorted(_REQUIRED.get(command, ())):
        if not values[name]:
            raise InputError(f"{command} needs {'an input' if name == 'paths' else flag(name)}")
    sections: dict[str, Any] = _SECTIONS
    return kind(
        **{key: sections[key](**value) if key in sections else value for key, value in values.items()}
    )
