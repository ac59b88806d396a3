"""distilgpt2, on every backend, against transformers."""

import gpt2
import numpy as np
import pytest
import torch
import transformers

import xbackend as xb

MODEL = "distilbert/distilgpt2"
TEXT = "The best way to learn a language is"
COUNT = 12


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.PreTrainedTokenizerFast(tokenizer_file=gpt2.model_file(MODEL, "tokenizer.json"))


@pytest.fixture(scope="module")
def prompt(tokenizer):
    return tokenizer.encode(TEXT)


@pytest.fixture(scope="module")
def reference():
    return transformers.GPT2LMHeadModel.from_pretrained(MODEL).requires_grad_(False)


@pytest.fixture(scope="module")
def greedy_tokens(reference, prompt):
    tokens = reference.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=COUNT)
    return tokens[0, len(prompt) :].tolist()


@pytest.fixture(scope="module", params=["torch-cpu", "mlx-cpu", "paddle-cpu"])
def model(request):
    return gpt2.GPT2(xb.get_backend(request.param), MODEL)


def test_greedy_tokens_are_those_of_transformers(model, prompt, greedy_tokens):
    assert list(gpt2.generate(model, prompt, COUNT)) == greedy_tokens


def test_a_batch_fed_in_pieces_gives_the_logits_of_the_whole(model, reference, prompt):
    b, ids = model.b, np.array([prompt, prompt[::-1]])
    expected = reference(torch.tensor(ids)).logits.numpy()
    cache = model.empty_cache(2, len(prompt))
    for start, end in [(0, 4), (4, 5), (5, len(prompt))]:
        logits = model.next_logits(b.asarray(ids[:, start:end]), cache, start)
        np.testing.assert_allclose(b.to_numpy(logits), expected[:, end - 1], rtol=1e-4)


def test_every_backend_samples_the_same_tokens_among_the_top_k(model, reference, prompt, greedy_tokens):
    def choose(b, logits, step):
        return gpt2.among_top_k(b, logits, step, k=20, seed=1)

    tokens = list(gpt2.generate(model, prompt, 5, choose))
    logits = reference(torch.tensor([prompt + tokens[:-1]])).logits[0, len(prompt) - 1 :]
    on_torch = xb.get_backend("torch-cpu")
    assert tokens == [choose(on_torch, row, step).item() for step, row in enumerate(logits)]
    assert all(token in row.topk(20).indices for token, row in zip(tokens, logits, strict=True))
    assert tokens != greedy_tokens[:5]


def test_a_text_longer_than_the_model_holds_is_refused(model, prompt):
    with pytest.raises(ValueError, match="holds 1024 tokens"):
        next(gpt2.generate(model, prompt, 1024))


def test_the_command_line(capsys, tokenizer, greedy_tokens):
    gpt2.main(["torch-cpu", "--prompt", TEXT, "--tokens", "3", "--top-k", "1"])
    assert capsys.readouterr().out == TEXT + tokenizer.decode(greedy_tokens[:3]) + "\n"
