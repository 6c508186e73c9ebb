"""Reading a checkpoint into memory: quietly, and from the network only what is not yet here."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from logging import CRITICAL
from typing import Any

import httpx2
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from evolve.errors import InputError, RunError
from evolve.models.local.checkpoint import Checkpoint


def pick_device(name: str | None) -> torch.device:
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"This machine's torch has no device {name!r}: set `device` to cpu, cuda or mps, or leave it out."
        ) from error


def load(checkpoint: Checkpoint, device: torch.device) -> tuple[Any, Any]:
    """The tokenizer and the model."""
    try:
        with quiet(), _no_progress_bars():
            return _read(checkpoint, device, download=False)
    except InputError:
        if not checkpoint.on_hub:
            raise
    with quiet():
        return _read(checkpoint, device, download=True)


@contextmanager
def quiet() -> Iterator[None]:
    verbosity = logging.get_verbosity()
    logging.set_verbosity(CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(verbosity)


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if shown:
            logging.enable_progress_bar()


def _read(checkpoint: Checkpoint, device: torch.device, *, download: bool) -> tuple[Any, Any]:
    name = checkpoint.name
    options: dict[str, Any] = {"trust_remote_code": False, "local_files_only": not download}
    if checkpoint.on_hub:
        options["revision"] = checkpoint.revision
    dtype = torch.float32 if device.type == "cpu" else "auto"
    try:
        tokenizer: Any = AutoTokenizer.from_pretrained(name, **options)
        if not tokenizer.chat_template:
            raise InputError(f"{name} has no chat template: choose an instruct or chat model.")
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            name, dtype=dtype, output_loading_info=True, **options
        )
    except InputError:
        raise
    except Exception as error:  # each file format and architecture has errors of its own
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        if download and isinstance(error, OSError | httpx2.HTTPError):
            raise RunError(f"Could not download {name} ({cause}): check the network and the disk.") from error
        raise InputError(
            f"Cannot load {name} ({cause}): "
            "choose a complete chat model that transformers supports without remote code."
        ) from error
    model, report = loaded
    # transformers would fill these with random numbers.
    if missing := report["missing_keys"]:
        raise InputError(f"{name} lacks weights such as {min(missing)}: choose a complete chat model.")
    return tokenizer, model.to(device).eval()
