"""Reading a checkpoint into memory: quietly, and from the network only what is not yet here."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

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


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    tokenizer = _load(AutoTokenizer, checkpoint)
    if not tokenizer.chat_template:
        raise InputError(f"{checkpoint.name} has no chat template: choose an instruct or chat model.")
    return tokenizer


def load_weights(checkpoint: Checkpoint, device: torch.device) -> Any:
    dtype = torch.float32 if device.type == "cpu" else "auto"
    return _load(AutoModelForCausalLM, checkpoint, dtype=dtype).to(device).eval()


@contextmanager
def quiet() -> Iterator[None]:
    verbosity = logging.get_verbosity()
    logging.set_verbosity(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(verbosity)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _load(auto: Any, checkpoint: Checkpoint, **options: Any) -> Any:
    options |= {"trust_remote_code": False, "revision": checkpoint.revision if checkpoint.on_hub else None}
    bars = logging.is_progress_bar_enabled()
    with quiet():
        try:
            logging.disable_progress_bar()
            return auto.from_pretrained(checkpoint.name, local_files_only=True, **options)
        except OSError as error:
            if not checkpoint.on_hub:
                raise _unusable(checkpoint, error) from error
        except Exception as error:
            raise _unusable(checkpoint, error) from error
        finally:
            if bars:
                logging.enable_progress_bar()
        try:
            return auto.from_pretrained(checkpoint.name, **options)
        except OSError as error:
            raise RunError(f"Could not download {checkpoint.name}: {first_line(error)}.") from error


def _unusable(checkpoint: Checkpoint, error: Exception) -> InputError:
    return InputError(
        f"Cannot load {checkpoint.name} ({first_line(error)}): "
        "choose a complete chat model that transformers supports without remote code."
    )
