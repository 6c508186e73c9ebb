"""The real 135M model, against plain passes through a second copy that evolve has not touched."""

import pytest
import torch
from transformers import AutoModelForCausalLM

from evolve.models.protocol import Usage
from tests.models.local.support import (
    SMALL,
    ask,
    encode,
    engine,
    greedy,
    likelihood,
    likelihoods,
    local,
    prompt_tokens,
    without,
)


@pytest.fixture(scope="module")
def reference():
    engine()
    return AutoModelForCausalLM.from_pretrained(SMALL, dtype=torch.float32, local_files_only=True)


def test_packed_scores_equal_plain_passes_in_any_order(reference):
    choices = "weather", "lost_or_stolen_card"
    requests = [
        ask(text, system, choices=choices)
        for text in ("Will it rain?", "Will you block my card? It is gone.")
        for system in ("Name the topic.", "Name the subject, in one word.")
    ]
    expected = [likelihoods(reference, request) for request in requests]
    for replies in (local().complete(requests), local().complete(requests[::-1])[::-1]):
        for reply, scores in zip(replies, expected, strict=True):
            assert reply.logprobs == pytest.approx(scores, abs=1e-4)
            assert reply.text == choices[scores.index(max(scores))]


def test_a_choice_can_beat_one_that_is_its_start(reference):
    request = ask("Which city has the Statue of Liberty?", prefill="It is in", choices=(" New", " New York"))
    [reply] = local().complete([request])
    new, new_york = likelihoods(reference, request)
    assert reply.text == " New York"
    assert reply.logprobs == pytest.approx([without(new, new_york), new_york], abs=1e-3)


def test_a_space_that_ends_the_prefill_joins_the_choice(reference):
    question = "What is the capital of France?"
    [reply] = local().complete([ask(question, prefill="It is ", choices=("Rome", "Paris"))])
    paris = likelihood(reference, prompt_tokens(ask(question, prefill="It is")), encode(" Paris"))
    assert reply.text == "Paris"
    assert reply.logprobs[1] == pytest.approx(paris, abs=1e-4)


def test_a_batch_writes_what_plain_greedy_decoding_does(reference):
    stops = ask("What is the capital of France?", "Be brief.", prefill="The capital of France is")
    runs_on = ask("Tell a long story.", "Be brief.")
    stopped, truncated = local().complete([stops, runs_on])
    assert (stopped.text, stopped.finish, stopped.usage.output) == (" Paris.", "stop", 3)
    assert (truncated.text, truncated.finish) == (greedy(reference, runs_on), "truncated")
    assert truncated.usage.output == runs_on.max_tokens


def test_a_sample_depends_on_its_seed_and_not_on_its_batch():
    requests = [ask("Invent a name for a cat.", seed=seed) for seed in range(4)]
    together = local().complete([ask("Say hello.", max_tokens=2), *requests])[1:]
    assert len({reply.text for reply in together}) > 1
    assert local().complete(requests[2:3]) == together[2:3]


def test_usage_is_the_same_whether_or_not_the_prefix_was_held():
    request = ask("Hi", "A prompt that only this test uses.", choices=("yes", "no"))
    shared = len(
        encode("<|im_start|>system\nA prompt that only this test uses.<|im_end|>\n<|im_start|>user\n")
    )
    usage = Usage(input=len(prompt_tokens(request)) - shared, cache_read=shared, output=1)
    assert [local().complete([request])[0].usage for _ in range(2)] == [usage, usage]
