"""The model, data and options that the examples share. Nothing here knows of Weft but the word "weft"."""

import argparse
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY = 32
CONTEXT = 16
WIDTH = 64
HEAD_WIDTH = 8
BLOCKS = 4
BATCH = 32


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.query, self.key, self.value, self.mix = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))
        self.feed_norm = nn.LayerNorm(WIDTH)
        self.feed: nn.Module = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH, bias=False), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH, bias=False)
        )

    def forward(self, stream: Tensor) -> Tensor:
        normed = self.attention_norm(stream)
        # Under tensor parallelism a rank has only some of the heads.
        query, key, value = (
            layer(normed).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        heard = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        stream = stream + self.mix(heard.transpose(1, 2).flatten(2))
        return stream + self.feed(self.feed_norm(stream))


class Embedding(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.places = nn.Parameter(torch.randn(CONTEXT, WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.tokens(tokens) + self.places


def transformer(device: torch.device) -> nn.Sequential:
    """The same weights on every rank."""
    torch.manual_seed(0)
    blocks = [Block() for _ in range(BLOCKS)]
    return nn.Sequential(
        Embedding(), *blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY, bias=False)
    ).to(device)


def blocks_of(model: nn.Module) -> list[Block]:
    return [layer for layer in model.children() if isinstance(layer, Block)]


def optimizer_for(parameters: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
    # Tensor parallelism mixes distributed and plain tensors, which the fused loops refuse.
    return torch.optim.AdamW(parameters, lr=3e-3, foreach=False)


def batch(step: int, device: torch.device, share: int = 0, shares: int = 1) -> tuple[Tensor, Tensor]:
    """A share of this step's sequences, and their next tokens. Each counts up, from anywhere, by 1, 2 or 3."""
    random = torch.Generator().manual_seed(step)
    starts = torch.randint(VOCABULARY, (BATCH, 1), generator=random)
    strides = torch.randint(1, 4, (BATCH, 1), generator=random)
    tokens = ((starts + strides * torch.arange(CONTEXT + 1)) % VOCABULARY).chunk(shares)[share].to(device)
    return tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()


def loss_of(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


@dataclass
class Trainer:
    """Trains on one share of each batch."""

    model: nn.Module
    device: torch.device
    share: int = 0
    shares: int = 1

    def __post_init__(self) -> None:
        self.optimizer = optimizer_for(self.model.parameters())

    def step(self, step: int) -> float:
        """Return the loss over the whole batch."""
        tokens, targets = batch(step, self.device, self.share, self.shares)
        loss = loss_of(self.model(tokens), targets)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        total = loss.detach()
        dist.all_reduce(total)
        return float(total / dist.get_world_size())


def main(train: Callable[[torch.device, int], list[float]]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--backend", default="weft")
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--steps", type=int, default=50)
    options = parser.parse_args()

    dist.init_process_group(options.backend)
    device = torch.device("cpu")
    if options.device == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)
    losses = train(device, options.steps)
    if dist.get_rank() == 0:
        for step, loss in enumerate(losses):
            if step % 10 == 0 or step == len(losses) - 1:
                print(f"step {step}: loss {loss:.5f}")
    dist.destroy_process_group()
