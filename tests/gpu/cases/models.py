"""Hugging Face models, unchanged."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch
from transformers import AutoModelForCausalLM, GPT2Config, GPT2LMHeadModel

from .common import deterministic, digest, llama, report


@contextlib.contextmanager
def card_usage() -> Iterator[dict[str, int]]:
    """NVML's figure for the whole card, over what it was at the start: its peak and its last value."""
    import pynvml

    pynvml.nvmlInit()
    card = pynvml.nvmlDeviceGetHandleByIndex(0)
    before = pynvml.nvmlDeviceGetMemoryInfo(card).used
    usage, done = {"peak": 0, "last": 0}, threading.Event()

    def sample() -> None:
        while not done.wait(0.005):
            usage["last"] = pynvml.nvmlDeviceGetMemoryInfo(card).used - before
            usage["peak"] = max(usage["peak"], usage["last"])

    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    try:
        yield usage
    finally:
        done.set()
        sampler.join()


def train_billion() -> dict[str, Any]:
    with card_usage() as usage:
        deterministic()
        model = llama(2048, 18)
        optimizer = torch.optim.AdamW(model.parameters())
        losses = []
        for _ in range(3):
            tokens = torch.randint(32000, (2, 256), device="cuda")
            loss = model(input_ids=tokens, labels=tokens, use_cache=False).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
        weights = digest(model.parameters())
    return report(
        parameters=model.num_parameters(),
        losses=losses,
        weights=weights,
        card_peak_bytes=usage["peak"],
        context_bytes=usage["last"] - torch.cuda.memory_reserved(),
    )


def generate() -> dict[str, Any]:
    deterministic()
    torch.use_deterministic_algorithms(True, warn_only=True)  # generate calls cumsum
    model = llama(1024, 12).to(torch.bfloat16).eval()
    prompt = torch.randint(3, 32000, (2, 32), device="cuda")
    tokens = model.generate(prompt, max_new_tokens=12, min_new_tokens=12, do_sample=False, pad_token_id=0)
    return report(tokens=tokens.tolist(), weight_bytes=sum(weight.nbytes for weight in model.parameters()))


def train_and_then_solve() -> dict[str, Any]:
    """No kernel of the training needs its op. The solver's find their matrices through a table."""
    torch.manual_seed(0)
    matrices = torch.randn(4096, 32, 32, device="cuda") + 8 * torch.eye(32, device="cuda")
    model = llama(1024, 12).to(torch.bfloat16)
    optimizer, losses = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True), []
    for _ in range(16):
        tokens = torch.randint(32000, (2, 256), device="cuda")
        (loss := model(input_ids=tokens, labels=tokens, use_cache=False).loss).backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    opened, inverses = [report().get("open_launches")], []
    for _ in range(2):
        inverses.append(digest([torch.linalg.inv(matrices)]))
        opened.append(report().get("open_launches"))
    return report(losses=losses, inverses=inverses, opened=opened)


def save_llama(directory: str) -> None:
    deterministic()
    llama(1024, 12).to(torch.bfloat16).save_pretrained(directory)


def generate_with_device_map(directory: str) -> dict[str, Any]:
    model = AutoModelForCausalLM.from_pretrained(directory, device_map="auto", attn_implementation="eager")
    prompt = torch.arange(3, 35, device="cuda")[None]
    tokens = model.generate(prompt, max_new_tokens=12, min_new_tokens=12, do_sample=False, pad_token_id=0)
    return report(
        tokens=tokens.tolist(),
        weight_bytes=sum(weight.nbytes for weight in model.parameters()),
        places=sorted({weight.device.type for weight in model.parameters()}),
    )


def small_gpt2() -> dict[str, Any]:
    deterministic()
    config = GPT2Config(n_embd=96, n_layer=2, n_head=4, n_positions=512, attn_implementation="eager")
    model = GPT2LMHeadModel(config).cuda()
    tokens = torch.randint(config.vocab_size, (1, 512), device="cuda")
    output = model(input_ids=tokens, labels=tokens)
    output.loss.backward()
    return report(outputs=digest([output.logits, *(weight.grad for weight in model.parameters())]))
