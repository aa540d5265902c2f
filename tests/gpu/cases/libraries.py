"""Small workloads that between them reach every CUDA library behind PyTorch."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .common import llama

HALF = torch.bfloat16


def noise(*shape: int, **options: Any) -> Tensor:
    return torch.randn(shape, device="cuda", **options)


def trained(model: nn.Module, forward: Callable[[], Tensor], **options: Any) -> list[Tensor]:
    optimizer = torch.optim.AdamW(model.parameters(), **options)
    for _ in range(2):
        forward().square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return list(model.parameters())


def encoder(dtype: torch.dtype, **options: Any) -> list[Tensor]:
    layer = nn.TransformerEncoderLayer(256, 4, 512, batch_first=True)
    model = nn.TransformerEncoder(layer, 2).to("cuda", dtype)
    return trained(model, lambda: model(noise(4, 128, 256, dtype=dtype)), **options)


def foreach() -> list[Tensor]:
    return encoder(torch.float32, foreach=True)


def fused() -> list[Tensor]:
    return encoder(HALF, fused=True)


def attention() -> list[Tensor]:
    from torch.nn.attention import SDPBackend, sdpa_kernel

    gradients = []
    for backend in (SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION):
        inputs = [noise(2, 4, 512, 64, dtype=HALF, requires_grad=True) for _ in "qkv"]
        with sdpa_kernel(backend):
            output = functional.scaled_dot_product_attention(*inputs, is_causal=True)
            gradients += torch.autograd.grad(output.sum(), inputs)
    return gradients


def conv() -> list[Tensor]:
    model = nn.Sequential(
        nn.Conv2d(3, 64, 7, stride=2),
        nn.BatchNorm2d(64),
        nn.ReLU(),
        nn.Conv2d(64, 128, 3),
        nn.MaxPool2d(2),
        nn.Conv2d(128, 128, 3, groups=128),
        nn.ConvTranspose2d(128, 64, 3, stride=2),
    ).cuda()
    for layout, mixed in ((torch.contiguous_format, False), (torch.channels_last, True)):
        with torch.autocast("cuda", enabled=mixed):
            loss = model.to(memory_format=layout)(noise(8, 3, 64, 64)).square().mean()
        loss.backward()
    return [weight.grad for weight in model.parameters()]


def lstm() -> list[Tensor]:
    model = nn.LSTM(64, 128, num_layers=2).cuda()
    return trained(model, lambda: model(noise(16, 8, 64))[0])


def gemm() -> list[Tensor]:
    left, right = (noise(2048, 2048, dtype=HALF) for _ in range(2))
    batched = torch.bmm(left.view(8, 256, 2048), right.view(8, 2048, 256))
    return [left @ right, functional.linear(left, right, right[0]), batched, left[:1] @ right]


def misc() -> list[Tensor]:
    matrix, rows = noise(512, 512), torch.randint(512, (999,), device="cuda")
    table = nn.Embedding(512, 64).cuda()
    table(rows).sum().backward()
    return [
        matrix.sort().values,
        matrix.topk(5).values,
        matrix[rows],
        matrix[matrix > 0],
        matrix.cumsum(0),
        torch.fft.rfft2(matrix).abs(),
        rows.unique(),
        table.weight.grad,
        matrix.t().cpu().cuda(),
        matrix.relu().to_sparse_csr() @ matrix,
        torch.stack([2 * row for row in matrix[:200]]),
    ]


def sampling() -> list[Tensor]:
    """Each tensor has pages of its own."""
    logits = noise(64, 1 << 16)
    ordered, order = logits.sort()
    chances = logits.softmax(1)
    found = [ordered, order, *logits.topk(50), (logits > 0).flatten().cumsum(0), (logits > 1).nonzero()]
    found += [torch.multinomial(chances, 1), torch.multinomial(chances, 1 << 14, True), logits.roll(5, 1)]
    found += [order.int().histc(64, 0, 1 << 16), torch.searchsorted(ordered, logits)]
    return [*found, logits[logits > 0]]


def linalg() -> list[Tensor]:
    matrix = noise(256, 256)
    return [torch.linalg.svdvals(matrix), torch.linalg.qr(matrix).R, torch.linalg.inv(matrix)]


def batched_solve() -> list[Tensor]:
    return [torch.linalg.solve(noise(64, 16, 16), noise(64, 16, 4))]


def grouped() -> list[Tensor]:
    ends = torch.tensor([64, 128, 192, 256], dtype=torch.int32, device="cuda")
    return [torch._grouped_mm(noise(256, 128, dtype=HALF), noise(4, 64, 128, dtype=HALF).mT, ends)]


def compiled() -> list[Tensor]:
    model = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.LayerNorm(512), nn.Linear(512, 8)).cuda()
    fast = torch.compile(model)
    return trained(model, lambda: fast(noise(64, 256)).softmax(1))


def generate() -> list[Tensor]:
    model = llama(256, 2, vocabulary=1000).to(HALF)
    prompt = torch.randint(3, 1000, (2, 32), device="cuda")
    return [model.generate(prompt, max_new_tokens=4, do_sample=False, pad_token_id=0)]


def ddp() -> list[Tensor]:
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(256, 256), nn.Linear(256, 8)).cuda())
    weights = trained(model, lambda: model(noise(8, 256)))
    torch.distributed.destroy_process_group()
    return weights


def save(workload: str) -> str:
    """Runs a workload, and returns the path of its results."""
    torch.manual_seed(1)
    torch.backends.cudnn.deterministic = True
    path = os.path.abspath(f"{workload}.pt")
    torch.save([tensor.detach().cpu().double() for tensor in globals()[workload]()], path)
    return path


def difference(ours: str, theirs: str) -> float:
    """The largest between two saved results, relative to the largest value of its tensor."""
    pairs = zip(torch.load(ours), torch.load(theirs), strict=True)
    errors = [(left - right).abs().max() / right.abs().max().clamp(min=1e-30) for left, right in pairs]
    return torch.stack(errors).max().item()
