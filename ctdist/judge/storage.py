"""Loading and exporting judges. Weights come from safetensors alone, and no remote code runs."""

import copy
import json
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

from ctdist.corpus import files
from ctdist.errors import InputError, reason
from ctdist.folders import check_version
from ctdist.judge.model import Judge

FORMAT_VERSION = 1
SETTINGS = "ctdist.json"

_LABELS = {0: "ungrammatical", 1: "grammatical"}


def find_model(name: str | Path) -> Path:
    """The model folder at `name`, which may also be a run's folder."""
    for folder in (Path(name), Path(name) / "model"):
        if (folder / "config.json").is_file():
            return folder
    if (Path(name) / "checkpoint.json").exists():
        raise InputError(f"{name}: is a checkpoint; `ctdist export` makes a model of it")
    fault = "holds no finished model (no config.json)" if Path(name).exists() else "no such folder"
    raise InputError(f"{name}: {fault}")


def encoder_source(name: str) -> str:
    """A folder if `name` is meant as one, and otherwise a name on the Hugging Face Hub."""
    is_path = Path(name).exists() or Path(name).is_absolute() or name.startswith(".")
    return str(find_model(name)) if is_path else name


def fingerprint(source: str | Path) -> str:
    if not Path(source).is_dir():
        return str(source)
    wanted = {".json", ".safetensors", ".txt", ".model"}
    return files.fingerprint(str(path) for path in sorted(Path(source).iterdir()) if path.suffix in wanted)


def _load(source: str | Path, download: bool = False, **overrides: Any) -> tuple[Judge, list[str]]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        classifier, report = transformers.AutoModelForSequenceClassification.from_pretrained(
            source,
            use_safetensors=True,
            trust_remote_code=False,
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
    if not all(weight.sum().isfinite() for weight in classifier.parameters()):
        raise InputError(f"{source}: the weights in model.safetensors are damaged: some are not finite")
    return Judge(classifier, tokenizer), sorted(report["missing_keys"])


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


def load_bonus(folder: Path) -> float:
    """The boundary bonus saved with a judge. A classifier from elsewhere has none."""
    path = folder / SETTINGS
    if not path.exists():
        return 0.0
    try:
        saved = json.loads(path.read_bytes())
        version, bonus = saved["format_version"], float(saved.get("boundary_bonus", 0))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: damaged settings: {reason(error)}") from None
    check_version(path, version, FORMAT_VERSION)
    return bonus


def model_files(judge: Judge, bonus: float) -> dict[str, bytes]:
    """All of an exported judge but its weights."""
    config = copy.deepcopy(judge.classifier.config)
    config.architectures, config.dtype = [type(judge.classifier).__name__], "float32"
    with tempfile.TemporaryDirectory() as folder:
        try:
            config.save_pretrained(folder)
            judge.tokenizer.save_pretrained(folder)
        except Exception as error:  # tokenizers reports a full disk as a bare Exception
            raise InputError(f"{folder}: cannot write: {reason(error)}") from None
        found = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    saved = {"format_version": FORMAT_VERSION, "kind": "judge", "boundary_bonus": bonus}
    return found | {SETTINGS: json.dumps(saved, indent=2).encode() + b"\n"}
