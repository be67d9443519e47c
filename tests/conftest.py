import os
from pathlib import Path

import pytest
import torch
import transformers
from hypothesis import settings
from tokenizers import ByteLevelBPETokenizer

from ctdist import cli
from ctdist.options import SAMPLE_TEXT

os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo" if os.uname().sysname == "Linux" else "lo0")
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="let the tests see the GPU, for test_gpu.py")


def pytest_configure(config):
    # Two workers share the cores, so their idle threads must not spin.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    # Other tests compare bit for bit, with references that they compute on the processor.
    if not config.getoption("--gpu"):
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"


def sample_lines():
    return [
        line for path in sorted(Path(SAMPLE_TEXT).iterdir()) for line in path.read_text("utf-8").splitlines()
    ]


def tiny_model(folder, kind="roberta", dropout=0.0, layers=2):
    """A random classifier with a real tokenizer, and weights large enough to tell inputs apart."""
    trainer = ByteLevelBPETokenizer()
    lines = [line.lower() for line in sample_lines()]
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    trainer.train_from_iterator(lines, 2000, special_tokens=specials, show_progress=False)
    folder.mkdir(parents=True, exist_ok=True)
    trainer.save_model(str(folder))
    tokenizer = transformers.RobertaTokenizer.from_pretrained(folder)
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=len(tokenizer),
        pad_token_id=tokenizer.pad_token_id,
        hidden_size=32,
        embedding_size=32,
        num_hidden_layers=layers,
        num_attention_heads=2,
        intermediate_size=64,
        max_position_embeddings=130,
        initializer_range=0.2,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_config(config)
    for name, weight in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(weight, std=0.1)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def text(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "short.txt"
    path.write_text("\n".join([line for line in sample_lines() if 8 <= len(line.split()) <= 10][:33]) + "\n")
    return path


@pytest.fixture
def ctdist(capfd):
    """Runs a command in this process, and returns its standard output."""

    def run(*arguments):
        capfd.readouterr()
        status = cli.main(list(map(str, arguments)))
        out, run.log = capfd.readouterr()
        assert status == 0, run.log
        return out

    return run


@pytest.fixture
def refused(capfd):
    """Runs a command that must fail before any output, and returns its one line of error."""

    def run(*arguments):
        capfd.readouterr()
        status = cli.main(list(map(str, arguments)))
        out, log = capfd.readouterr()
        assert (status, out) == (2, "")
        assert "Traceback" not in log
        line = log.splitlines()[-1]
        assert line.startswith("ctdist: error: ")
        return line

    return run
