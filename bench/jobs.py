"""usage: jobs.py JOB PEER STEPS [BUDGET [WARM_UP_STEPS]]

Runs one job, and prints a line of JSON for each step. The budget is Ebbtide's if the peer is `none`, and 0
is no budget. The steps of the warm-up are not measured, so several processes can compile at once.
"""

import fcntl
import gc
import importlib
import itertools
import json
import random
import resource
import time
from collections.abc import Callable
from typing import Any

import ordinary
import torch
from ordinary import VOCABULARY, Step, tokens, training_step
from peers import Peer
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM, StaticCache
from turns import pause, rounds, wait_for_turn

import ebbtide

_PER_STEP = """bytes_to_host bytes_to_device unchanged_bytes in_place_bytes stall_ns lost_ns remaps
    remap_ns bytes_packed bytes_unpacked bytes_to_disk bytes_from_disk""".split()
_HOST_PEAKS = ("peak_host_frame_bytes", "peak_pinned_host_bytes", "peak_disk_bytes")
# A job that needs a further library is in a module of its own name, or in one of these.
_MODULES = {"liger": "extensions", "own_triton": "extensions", "qlora_long": "qlora"}


def _llama(hidden: int, inner: int, layers: int, dtype: torch.dtype) -> Any:
    config = LlamaConfig(
        hidden_size=hidden,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=hidden // 128,
        vocab_size=VOCABULARY,
        max_position_embeddings=16384,
    )
    with torch.device("cuda"):
        return LlamaForCausalLM._from_config(config, dtype=dtype)


def _served_model(peer: Peer) -> Any:
    """6.7 B parameters in bf16."""
    torch.set_grad_enabled(False)
    return peer.adapt(_llama(4096, 11008, 32, torch.bfloat16).eval())


def decode(peer: Peer) -> Step:
    model, prompt = _served_model(peer), tokens(1, 128)
    cache = model(prompt).past_key_values
    return lambda: model(prompt[:, :1], past_key_values=cache).logits


def decode_compiled(peer: Peer) -> Step:
    model, prompt = _served_model(peer), tokens(1, 128)
    cache = StaticCache(model.config, max_cache_len=256)
    model(prompt, past_key_values=cache)
    compiled = torch.compile(model)
    return lambda: compiled(prompt[:, :1], past_key_values=cache).logits


def prefill(peer: Peer) -> Step:
    model, prompt = _served_model(peer), tokens(1, 16384)
    return lambda: model(prompt, use_cache=False, logits_to_keep=1).logits


def _training(peer: Peer, dtype: torch.dtype, batch: Callable[[], torch.Tensor], fused: bool | None) -> Step:
    """1.36 B parameters, with AdamW."""
    return training_step(peer.adapt(_llama(2048, 5632, 24, dtype).train()), batch, fused)


def state(peer: Peer) -> Step:
    return _training(peer, torch.float32, lambda: tokens(2, 2048), fused=True)


def state_default(peer: Peer) -> Step:
    return _training(peer, torch.float32, lambda: tokens(2, 2048), fused=None)


def state_varlen(peer: Peer) -> Step:
    lengths = random.Random(0)
    return _training(peer, torch.float32, lambda: tokens(2, lengths.randint(1024, 2048)), fused=True)


def activations(peer: Peer) -> Step:
    return _training(peer, torch.bfloat16, lambda: tokens(12, 2048), fused=True)


def _large_model() -> Any:
    """3.4 B parameters in bf16, on which the kernels bound a step and the host does not."""
    return _llama(3072, 8192, 28, torch.bfloat16).train()


def full_fine_tune(peer: Peer) -> Step:
    return training_step(peer.adapt(_large_model()), lambda: tokens(4, 2048), fused=True)


def long_lora(peer: Peer) -> Step:
    import peft

    model = peft.get_peft_model(
        peer.adapt(_large_model()), peft.LoraConfig(r=16, target_modules="all-linear")
    )
    return training_step(model, lambda: tokens(1, 8192), fused=True)


def sampler(peer: Peer) -> Step:
    """GPT-2 medium on 8 x 1024 tokens, for the cost of tracing."""
    with torch.device("cuda"):
        model = GPT2LMHeadModel(GPT2Config(n_embd=1024, n_layer=24, n_head=16))
    step = training_step(model, lambda: tokens(8, 1024), fused=True)

    def profiled_step() -> torch.Tensor:
        with torch.profiler.profile(profile_memory=True):
            return step()

    return profiled_step if peer.name == "profiler" else step


def embedding(_peer: Peer) -> Step:
    """256 rows, 1 MiB together, of a table of 4 GiB."""
    table = torch.rand(1 << 20, 1024, device="cuda")
    return lambda: torch.nn.functional.embedding(torch.randint(len(table), (256,), device="cuda"), table)


def large_product(_peer: Peer) -> Step:
    """Products of 1.2 GiB: in each type, one with a large output and one with a large left input."""
    shapes = {  # rows, inner size and columns
        torch.bfloat16: [(16384, 4096, 28672), (98304, 4096, 2560)],
        torch.float32: [(16384, 2048, 14336), (98304, 2048, 1280)],
    }
    pairs = [
        [torch.randn(size, dtype=dtype, device="cuda") for size in ((rows, inner), (inner, columns))]
        for dtype, each in shapes.items()
        for rows, inner, columns in each
    ]
    return lambda: torch.stack([(left @ right)[-1].sum().double() for left, right in pairs])


def launch_bound(_peer: Peer) -> Step:
    """Training with kernels so small that the host is the limit."""
    layers = [layer for _ in range(64) for layer in (torch.nn.Linear(64, 64), torch.nn.Tanh())]
    model, inputs = torch.nn.Sequential(*layers).cuda(), torch.randn(8, 64, device="cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def step() -> torch.Tensor:
        for _ in range(10):
            loss = model(inputs).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return loss.detach()

    return step


def host_bound(_peer: Peer) -> Step:
    """A token of a small model. A product of one of 64 matrices keeps a few pages moving."""
    torch.set_grad_enabled(False)
    model, token = _llama(1024, 2816, 28, torch.bfloat16).eval(), tokens(1, 1)
    matrices = itertools.cycle(
        torch.randn(4096, 4096, dtype=torch.bfloat16, device="cuda") for _ in range(64)
    )

    def step() -> torch.Tensor:
        matrix = next(matrices)
        return model(token).logits + (matrix @ matrix)[0, 0]

    return step


def _counters() -> dict[str, Any]:
    return vars(ebbtide.stats(ask_driver=False)) if ebbtide.is_installed() else {}


def _usage() -> resource.struct_rusage:
    return resource.getrusage(resource.RUSAGE_SELF)


def _warm_up(step: Step, steps: int) -> None:
    """Processes compile side by side but run by turns, or a pager would misjudge the kernels it times."""
    with open(__file__) as lock:
        torch._dynamo.on_compile_start(lambda *_: fcntl.flock(lock, fcntl.LOCK_UN))
        torch._dynamo.on_compile_end(lambda *_: fcntl.flock(lock, fcntl.LOCK_EX))
        fcntl.flock(lock, fcntl.LOCK_EX)
        for _ in range(steps):
            step().sum().item()
        torch._dynamo.callback_handler.clear()
        fcntl.flock(lock, fcntl.LOCK_UN)  # a forked worker of the compiler would keep it


def main(job: str, peer: str, steps: str, budget: str = "0", warm_up_steps: str = "0") -> None:
    if budget != "0" and peer == "none":
        ebbtide.install(budget)
    torch.manual_seed(0)
    torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for each length
    torch.zeros(1, device="cuda").item()
    started = time.perf_counter()
    build = globals().get(job) or getattr(ordinary, job, None)
    build = build or getattr(importlib.import_module(_MODULES.get(job, job)), job)
    step = build(Peer(peer, 0 if peer == "none" else int(budget)))
    torch.cuda.synchronize()
    loading_seconds = time.perf_counter() - started
    loading = _counters()
    if peer != "none":  # its peak must not count the model as it was before the peer took it off the device
        torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    if int(warm_up_steps):
        _warm_up(step, int(warm_up_steps))
    pause()

    # One step's time begins where the last one's ends: the pager would use any pause to work ahead.
    marks, checksums, paused_seconds = [(time.perf_counter(), _counters())], [], 0.0
    sectors_read = [_usage().ru_inblock]
    for rivals_seconds in rounds(int(steps)):
        paused_seconds += rivals_seconds
        checksums.append(step().double().sum().item())
        marks.append((time.perf_counter() - paused_seconds, _counters()))
        sectors_read.append(_usage().ru_inblock)

    peaks = {
        "loading_seconds": loading_seconds,
        "peak_live_bytes": torch.cuda.max_memory_allocated(),
        "peak_device_bytes": _counters().get("peak_device_frame_bytes", torch.cuda.max_memory_reserved()),
        "peak_rss_bytes": _usage().ru_maxrss * 1024,
    }
    for index, ((started, before), (ended, after)) in enumerate(itertools.pairwise(marks)):
        record = {"step": index, "seconds": ended - started, "checksum": checksums[index], **peaks}
        record["storage_read_bytes"] = 512 * (sectors_read[index + 1] - sectors_read[index])
        if after:
            record |= {name: after[name] - before[name] for name in _PER_STEP}
            record |= {name: max(loading[name], after[name]) for name in _HOST_PEAKS}
            record |= {name: sum(after[name].values()) for name in ("packed_raw_bytes", "packed_bytes")}
            record["host_frame_bytes"] = after["host_frame_bytes"]
        print(json.dumps(record))


if __name__ == "__main__":
    gc.freeze()  # or the exit spends a second on collecting what was imported
    main(*wait_for_turn())
