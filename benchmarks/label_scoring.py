"""Packed label scoring against one plain forward pass for each case.

python benchmarks/label_scoring.py path/to/banking6.csv
"""

import argparse
import csv
import random
import sys
import time
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from evolve.models.local import DEFAULT_MODEL, LocalModel
from evolve.models.protocol import Message, Request, Text
from evolve.models.spec import ModelSpec

MIN_SPEEDUP = 15
MAX_DIFFERENCE = 1e-4


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a CSV file with text and label columns")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--prompt-tokens", type=int, default=460)
    parser.add_argument("--cases", type=int, default=120)
    parser.add_argument("--plain-cases", type=int, default=20, help="how many are also scored one at a time")
    args = parser.parse_args()

    with args.data.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    random.Random(0).shuffle(rows)
    labels = tuple(sorted({row["label"] for row in rows}))
    texts = [row["text"] for row in rows[: args.cases]]

    logging.disable_progress_bar()
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    system = f"Classify the message as one of: {', '.join(labels)}. Reply with the label only."
    for demo in rows[args.cases :]:
        if sum(len(tokenise(tokenizer, system, text)) for text in texts) >= args.prompt_tokens * len(texts):
            break
        system += f"\n\nMessage: {demo['text']}\nLabel: {demo['label']}"

    local = LocalModel(ModelSpec(model=f"local:{args.model}", device="cpu"))
    local.complete([request("Warm up.", "Hello", labels)])
    start = time.perf_counter()
    replies = local.complete([request(system, text, labels) for text in texts])
    packed = len(texts) / (time.perf_counter() - start)

    start = time.perf_counter()
    for text in texts[: args.plain_cases]:
        local.complete([request(system, text, labels)])
    single = len(texts[: args.plain_cases]) / (time.perf_counter() - start)

    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    score(model, tokenizer, "Warm up.", "Hello", labels)
    start = time.perf_counter()
    expected = [score(model, tokenizer, system, text, labels) for text in texts[: args.plain_cases]]
    plain = len(expected) / (time.perf_counter() - start)

    found = torch.tensor([reply.logprobs for reply in replies[: len(expected)]])
    difference = (found - torch.tensor(expected)).abs().max().item()
    tokens = sum(reply.usage.input + reply.usage.cache_read for reply in replies) / len(replies)
    print(
        f"{args.model}, {len(labels)} labels, {tokens:.0f} tokens a prompt, {torch.get_num_threads()} threads"
    )
    print(f"one plain pass a case:          {plain:5.2f} cases/s ({len(expected)} cases)")
    print(f"one case a call, prefix held:   {single:5.2f} cases/s")
    print(f"packed, prefix's pass included: {packed:5.2f} cases/s ({len(texts)} cases)")
    print(f"speed-up: {packed / plain:.1f} (target {MIN_SPEEDUP})")
    print(f"largest difference in log-probability: {difference:.1e} (target {MAX_DIFFERENCE:.0e})")
    return int(packed / plain < MIN_SPEEDUP or difference > MAX_DIFFERENCE)


def request(system: str, text: str, labels: tuple[str, ...]) -> Request:
    messages = Message("system", (Text(system, cache=True),)), Message("user", (Text(text),))
    return Request(messages=messages, max_tokens=16, choices=labels)


def tokenise(tokenizer: Any, system: str, text: str) -> list[int]:
    chat = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    return list(tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"])


@torch.inference_mode()
def score(model: Any, tokenizer: Any, system: str, text: str, labels: tuple[str, ...]) -> list[float]:
    """With transformers alone. A pass serves every label that it can: one does for all of banking6."""
    prompt = tokenise(tokenizer, system, text)
    spelled = {label: tokenizer.encode(label, add_special_tokens=False) for label in labels}
    scores: dict[str, float] = {}
    for label in sorted(labels, key=lambda label: -len(spelled[label])):
        if label in scores:
            continue
        fed = spelled[label][:-1]
        logits = model(torch.tensor([prompt + fed]), use_cache=False, logits_to_keep=len(fed) + 1).logits[0]
        logprobs = logits.log_softmax(-1)
        for other, tokens in spelled.items():
            if tokens[:-1] == fed[: len(tokens) - 1]:
                scores[other] = logprobs[range(len(tokens)), tokens].sum().item()
    return [scores[label] for label in labels]


if __name__ == "__main__":
    sys.exit(main())
