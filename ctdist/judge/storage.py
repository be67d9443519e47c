"""Loading and exporting judges. Weights come from safetensors alone, and no remote code runs."""

import copy
import json
import math
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors import SafetensorError
from safetensors.torch import load_file

from ctdist.corpus import files
from ctdist.errors import InputError, reason
from ctdist.folders import check_version
from ctdist.judge.model import Judge

FORMAT_VERSION = 1
SETTINGS = "ctdist.json"
HINT = "; a run keeps its judge in refine/"

_SUFFIXES = (".json", ".safetensors", ".txt", ".model")
_HUB_NAME = re.compile(r"(?!runs/)\w[\w.-]*/\w[\w.-]*")
_KINDS = {"judge": "a judge", "student": "a student", "rnng": "an RNNG"}
_LABELS = {0: "ungrammatical", 1: "grammatical"}


@dataclass(frozen=True)
class Settings:
    """What a model's folder says of it, beyond its network."""

    kind: str = "judge"
    boundary_bonus: float = 0.0
    tests: str | None = None
    punctuation_penalty: float | None = None

    def __post_init__(self) -> None:
        numbers = [self.boundary_bonus, self.punctuation_penalty or 0]
        if not all(0 <= number < math.inf for number in numbers) or not isinstance(self.tests, str | None):
            raise ValueError("a value is out of range")
        if self.kind not in _KINDS:
            raise ValueError(f"unknown kind of model {self.kind!r}")

    @property
    def title(self) -> str:
        return _KINDS[self.kind]

    def to_bytes(self) -> bytes:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=2).encode() + b"\n"


def _holds_model(folder: Path) -> bool:
    return (folder / "config.json").is_file() or (folder / SETTINGS).is_file()


def _from_hub(name: str) -> Path:
    """What is cached is used without asking the Hub, for which an offline node would wait minutes."""
    wanted: dict[str, Any] = {
        "allow_patterns": [f"*{suffix}" for suffix in _SUFFIXES],
        "ignore_patterns": "*/*",
        # One connection, as transformers uses: with a very long HF_HUB_ETAG_TIMEOUT, opening more fails.
        "max_workers": 1,
    }
    with suppress(OSError):
        cached = Path(snapshot_download(name, local_files_only=True, **wanted))
        if _holds_model(cached) and any(cached.glob("*.safetensors")):
            return cached
    try:
        return Path(snapshot_download(name, **wanted))
    except Exception as error:  # the client passes on its transport's errors
        raise InputError(f"{name}: no such folder, and the Hub does not give it: {reason(error)}") from None


def find_model(name: str | Path) -> Path:
    """The model folder at `name`, which may also be a run's folder, or `owner/model` on the Hub."""
    path = Path(name)
    # A slip such as runs/quikstart must not fetch a stranger's model.
    if isinstance(name, str) and _HUB_NAME.fullmatch(name) and not path.parent.exists():
        path = _from_hub(name)
    for folder in (path, path / "model"):
        if _holds_model(folder):
            return folder
    if (path / "checkpoint.json").exists():
        raise InputError(f"{name}: is a checkpoint; `ctdist export` makes a model of it")
    fault = "holds no finished model (no config.json or ctdist.json)" if path.exists() else "no such folder"
    raise InputError(f"{name}: {fault}")


def find_judge(name: str | Path) -> Path:
    """The judge at `name`, or the last one of the run that `name` is, or is a part of."""
    unfinished = (Path(name) / "config.yaml").exists() and not (Path(name) / "model").exists()
    folder = Path(name) / "model" if unfinished else find_model(name)
    run = folder.resolve().parent
    runs = [run for run in (run, run.parent) if (run / "config.yaml").exists()]
    for found in (folder, *(run / stage / "model" for run in runs for stage in ("refine", "realfake"))):
        if _holds_model(found) and load_settings(found).kind == "judge":
            return found
    held = (
        "has no finished judge" if unfinished else f"is {load_settings(folder).title} with no judge beside it"
    )
    raise InputError(f"{name}: {held}, and this needs a judge")


def encoder_source(name: str) -> str:
    """A folder if `name` is meant as one, and otherwise a name on the Hugging Face Hub."""
    is_path = Path(name).exists() or Path(name).is_absolute() or name.startswith(".")
    return str(find_model(name)) if is_path else name


def fingerprint(source: str | Path) -> str:
    if not Path(source).is_dir():
        return str(source)
    return files.fingerprint(str(path) for path in sorted(Path(source).iterdir()) if path.suffix in _SUFFIXES)


def check_finite(weights: Iterable[torch.Tensor], source: str | Path) -> None:
    if not all(weight.sum().isfinite() for weight in weights):
        raise InputError(f"{source}: the weights are damaged: some are not finite")


def load_weights(network: torch.nn.Module, folder: Path, title: str) -> None:
    """For a network of our own."""
    path = folder / "model.safetensors"
    try:
        weights = {name: weight.float() for name, weight in load_file(path).items()}
        network.load_state_dict(weights, assign=True)
    except (SafetensorError, RuntimeError, OSError) as error:
        raise InputError(f"{path}: cannot load the {title}: {reason(error)}") from None
    check_finite(weights.values(), path)


def load_network(
    auto: Any, source: str | Path, download: bool = False, **overrides: Any
) -> tuple[Any, Any, list[str]]:
    """What one of transformers' Auto classes loads, its tokenizer, and the weights that were missing."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        network, report = auto.from_pretrained(
            source,
            use_safetensors=True,
            trust_remote_code=False,
            # On a GPU, transformers would otherwise download kernels from the Hub and run them.
            use_kernels=False,
            local_files_only=not download,
            dtype=torch.float32,
            output_loading_info=True,
            **overrides,
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            source, trust_remote_code=False, local_files_only=not download
        )
    except Exception as error:  # transformers passes on whatever its readers raise
        damaged = type(error).__name__ == "SafetensorError"
        where = ", ".join(map(str, Path(source).glob("*.safetensors"))) if damaged else ""
        hint = " (for a machine that is offline, run `ctdist fetch` first)" if download else ""
        raise InputError(f"{where or source}: cannot load the model: {reason(error)}{hint}") from None
    # Without its files, a tokenizer loads with special tokens alone.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{source}: the tokenizer's files are missing")
    check_finite(network.parameters(), source)
    return network, tokenizer, sorted(report["missing_keys"])


def _load(source: str | Path, download: bool = False, **overrides: Any) -> tuple[Judge, list[str]]:
    if (settings := load_settings(Path(source))).kind != "judge":
        raise InputError(f"{source}: is {settings.title}, and this needs a judge or an encoder{HINT}")
    auto = transformers.AutoModelForSequenceClassification
    classifier, tokenizer, missing = load_network(auto, source, download, **overrides)
    return Judge(classifier, tokenizer), missing


def load_encoder(source: str) -> Judge:
    """A pretrained encoder under a two-way head, which is new unless it has one."""
    labels = {"id2label": _LABELS, "label2id": {label: index for index, label in _LABELS.items()}}
    try:
        # What is cached is used without asking the Hub, for which an offline node would wait minutes.
        judge, missing = _load(source, False, ignore_mismatched_sizes=True, **labels)
    except InputError:
        if Path(source).is_dir():
            raise
        judge, missing = _load(source, True, ignore_mismatched_sizes=True, **labels)
    inner = f"{judge.classifier.base_model_prefix}."
    if lost := [key for key in missing if key.startswith(inner) and "pooler" not in key]:
        raise InputError(f"{source}: the weights lack {lost[0]}")
    return judge


def load_judge(folder: Path) -> Judge:
    judge, missing = _load(folder)
    if missing:
        raise InputError(f"{folder}: not a trained judge: the weights lack {missing[0]}")
    if judge.classifier.config.num_labels != 2:
        raise InputError(f"{folder}: a judge has 2 labels, not {judge.classifier.config.num_labels}")
    return judge


def load_settings(folder: Path) -> Settings:
    """A classifier from elsewhere has no file of settings, and takes the defaults."""
    path = folder / SETTINGS
    if not path.exists():
        return Settings()
    try:
        saved = dict(json.loads(path.read_bytes()))
        check_version(path, saved.pop("format_version"), FORMAT_VERSION)
        return Settings(**saved)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: damaged settings: {reason(error)}") from None


def model_files(judge: Judge, settings: Settings) -> dict[str, bytes]:
    """All of an exported model but its weights."""
    config = copy.deepcopy(judge.classifier.config)
    config.architectures, config.dtype = [type(judge.classifier).__name__], "float32"
    with tempfile.TemporaryDirectory() as folder:
        try:
            config.save_pretrained(folder)
            judge.tokenizer.save_pretrained(folder)
        except Exception as error:  # tokenizers reports a full disk as a bare Exception
            raise InputError(f"{folder}: cannot write: {reason(error)}") from None
        found = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    return found | {SETTINGS: settings.to_bytes()}
