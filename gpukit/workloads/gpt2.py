"""GPT-2, and its training with 16-bit weights, fp32 master weights and AdamW.

With the default sizes it is GPT-2 124M as benchmarks train it: with no biases or dropout, and with
the vocabulary padded to a multiple of 64.
"""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any, Callable, ContextManager, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional

from .framework import torch_is_at_least
from .matmul import dtype_of

OLDEST_TORCH = (2, 4)
_HEAD_WIDTH = 64


class Sizes(NamedTuple):
    width: int = 768
    layers: int = 12
    sequence: int = 1024
    vocabulary: int = 50_304

    @property
    def parameters(self) -> int:
        """The number of weights, less those of the positions, by which nothing is multiplied."""
        block = 12 * self.width**2 + 2 * self.width
        return self.layers * block + (self.vocabulary + 1) * self.width

    @property
    def flops_per_token(self) -> int:
        """The work of training, as the PaLM paper counts it."""
        return 6 * self.parameters + 12 * self.layers * self.width * self.sequence

    def memory_bytes(self, batch: int, precision: str) -> int:
        """Estimate, on the high side, what training takes."""
        values = 19 * self.layers * self.width + 2 * self.vocabulary
        token_bytes = values * (4 if precision == "fp32" else 2)
        if torch.version.hip:  # some of AMD's GPUs have no fused attention, and keep its scores
            token_bytes += 10 * self.layers * self.width // _HEAD_WIDTH * self.sequence
        return 24 * self.parameters + batch * self.sequence * token_bytes


class _Block(nn.Module):
    def __init__(self, sizes: Sizes, random: torch.Generator) -> None:
        super().__init__()
        width, residual_scale = sizes.width, (2 * sizes.layers) ** -0.5
        self.attention_gain, self.mlp_gain = _ones(width, random), _ones(width, random)
        self.query_key_value = _weights(3 * width, width, random)
        self.attention_out = _weights(width, width, random, residual_scale)
        self.mlp_in = _weights(4 * width, width, random)
        self.mlp_out = _weights(width, 4 * width, random, residual_scale)

    def forward(self, hidden: Tensor) -> Tensor:
        parts = functional.linear(_norm(hidden, self.attention_gain), self.query_key_value)
        query, key, value = (
            part.unflatten(2, (-1, _HEAD_WIDTH)).transpose(1, 2) for part in parts.chunk(3, dim=2)
        )
        heads = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        hidden = hidden + functional.linear(heads.transpose(1, 2).flatten(2), self.attention_out)
        wide = functional.linear(_norm(hidden, self.mlp_gain), self.mlp_in)
        return hidden + functional.linear(functional.gelu(wide, approximate="tanh"), self.mlp_out)


class OutputLoss(torch.autograd.Function):
    """The output layer and the cross-entropy in one.

    The scores are by far the largest tensor. PyTorch's own loss goes over them six times, and this
    one twice: their gradient is their softmax, less 1 at the right token.
    """

    @staticmethod
    def forward(context: Any, hidden: Tensor, embedding: Tensor, targets: Tensor) -> Tensor:
        errors = torch.softmax(hidden @ embedding.t(), dim=1)
        right = errors.gather(1, targets[:, None])
        errors.scatter_(1, targets[:, None], right - 1)
        context.save_for_backward(hidden, embedding, errors)
        return -right.float().clamp_min(1e-30).log().mean()  # fp16 rounds a small chance to 0

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        hidden, embedding, errors = context.saved_tensors
        scale = gradient / len(hidden)
        return errors @ embedding * scale, errors.t() @ (hidden * scale), None


class Gpt2(nn.Module):
    """Takes rows of tokens, and returns its loss in predicting each from those before it."""

    def __init__(self, sizes: Sizes, random: torch.Generator) -> None:
        super().__init__()
        self.embedding = _weights(sizes.vocabulary, sizes.width, random)
        self.positions = _weights(sizes.sequence, sizes.width, random)
        self.blocks = nn.Sequential(*(_Block(sizes, random) for _ in range(sizes.layers)))
        self.gain = _ones(sizes.width, random)

    def forward(self, tokens: Tensor) -> Tensor:
        hidden = self.blocks(functional.embedding(tokens[:, :-1], self.embedding) + self.positions)
        hidden = _norm(hidden, self.gain).flatten(0, 1)
        targets = tokens[:, 1:].flatten()
        loss: Tensor = OutputLoss.apply(hidden, self.embedding, targets)  # type: ignore[no-untyped-call]
        return loss


def _weights(rows: int, columns: int, random: torch.Generator, scale: float = 1) -> nn.Parameter:
    values = torch.empty(rows, columns, device=random.device)
    return nn.Parameter(values.normal_(std=0.02 * scale, generator=random))


def _ones(width: int, random: torch.Generator) -> nn.Parameter:
    return nn.Parameter(torch.ones(width, device=random.device))


def _norm(hidden: Tensor, gain: Tensor) -> Tensor:
    return functional.layer_norm(hidden, gain.shape, gain)


class Training:
    """A new model on the generator's device, data-parallel if the ranks have been joined."""

    def __init__(
        self,
        sizes: Sizes,
        precision: str,
        batch: int,
        random: torch.Generator,
        compiled: bool = False,
    ) -> None:
        self.sizes, self.batch, self._random = sizes, batch, random
        self.samples = batch * sizes.sequence
        self.learning_rate = 3e-4 * min(1, Sizes().width / sizes.width)
        self.model = Gpt2(sizes, random).to(dtype_of(precision, random.device))
        self._forward: Callable[[Tensor], Tensor] = self.model
        if dist.is_initialized():  # this gives every rank the first one's weights
            self._forward = nn.parallel.DistributedDataParallel(
                self.model, gradient_as_bucket_view=True
            )
        if compiled:
            self._forward = torch.compile(self._forward)
        self._loss_scale = 256.0 if precision == "fp16" else 1.0
        self._weights: list[Tensor] = list(self.model.parameters())
        self.masters = [tensor.detach().to(torch.float32, copy=True) for tensor in self._weights]
        self._gradients, self._means, self._squares = (
            [torch.zeros_like(tensor) for tensor in self.masters] for _ in range(3)
        )
        self._steps = torch.zeros((), device=random.device)

    def step(self) -> Tensor:
        """Train on a new batch, and return its loss without waiting for the GPU."""
        shape, device = (self.batch, self.sizes.sequence + 1), self._random.device
        # As in real text, a few tokens are common and most are rare, so there is much to learn.
        exponents = torch.rand(shape, device=device, generator=self._random)
        tokens = (self.sizes.vocabulary**exponents).long() - 1
        self.model.zero_grad(set_to_none=True)
        with attention_kernels(device):
            loss = self._forward(tokens)
        (loss * self._loss_scale).backward()
        self._update()
        return loss.detach()

    @torch.no_grad()
    def _update(self) -> None:
        """Take a step of AdamW. torch.optim's would import the compiler, which takes seconds."""
        gradients = [tensor.grad for tensor in self._weights if tensor.grad is not None]
        torch._foreach_copy_(self._gradients, gradients)
        self._steps += 1
        torch._fused_adamw_(
            self.masters,
            self._gradients,
            self._means,
            self._squares,
            [],
            [self._steps] * len(self.masters),
            lr=self.learning_rate,
            beta1=0.9,
            beta2=0.95,
            weight_decay=0.01,
            eps=1e-8 * self._loss_scale,  # the scale cancels out of everything else
            amsgrad=False,
            maximize=False,
        )
        torch._foreach_copy_(self._weights, self.masters)


def attention_kernels(device: torch.device) -> ContextManager[Any]:
    """Choose cuDNN's attention from Hopper on, where it is the fastest, unless bits must repeat."""
    from torch.nn.attention import SDPBackend, sdpa_kernel

    others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    if torch.are_deterministic_algorithms_enabled():
        return sdpa_kernel(others)
    is_nvidia = device.type == "cuda" and not torch.version.hip
    if is_nvidia and torch.cuda.get_device_capability(device)[0] >= 9 and torch_is_at_least(2, 7):
        return sdpa_kernel([SDPBackend.CUDNN_ATTENTION, *others], set_priority=True)
    return nullcontext()
