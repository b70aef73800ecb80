"""Training ResNet-50 or the LSTM on one random batch, by SGD with momentum."""

from __future__ import annotations

from typing import Callable

import torch
import torch.distributed as dist
from torch import Tensor, nn

from . import models
from .matmul import precisions
from .train import Run

_SEQUENCE_WORDS = 35
_LEARNING_RATES = {"resnet50": 0.005, "lstm": 0.3}


class Training:
    """A new model, data-parallel if the ranks have been joined."""

    def __init__(self, run: Run, image_size: int, device: torch.device, compiled: bool) -> None:
        if run.model == "lstm":
            self.model, self._inputs, self._labels = _words(run.batch, device)
        else:
            self.model, self._inputs, self._labels = _images(run, image_size, device)
        self.samples = self._labels.numel()
        self.learning_rate = _LEARNING_RATES[run.model]
        self._precision = run.precision
        self._weights: list[Tensor] = list(self.model.parameters())
        self._velocities = [torch.zeros_like(tensor) for tensor in self._weights]
        self._forward: Callable[[Tensor], Tensor] = self.model
        if dist.is_initialized():
            self._forward = nn.parallel.DistributedDataParallel(
                self.model, gradient_as_bucket_view=True
            )
        if compiled:
            self._forward = torch.compile(self._forward)

    def step(self) -> Tensor:
        """Take a step, and return its loss without waiting for the GPU."""
        kind = self._inputs.device.type
        half = _half_type(self._precision, kind)
        loss_scale = 128.0 if self._precision == "fp16" else 1.0
        self.model.zero_grad(set_to_none=True)
        with torch.autocast(kind, half, enabled=self._precision != "fp32"):
            loss = nn.functional.cross_entropy(self._forward(self._inputs), self._labels)
        (loss * loss_scale).backward()
        # torch.optim is not used: its first call imports the compiler, which takes seconds.
        with torch.no_grad():
            gradients = [tensor.grad for tensor in self._weights if tensor.grad is not None]
            torch._foreach_mul_(self._velocities, 0.9)
            torch._foreach_add_(self._velocities, gradients)
            rate = self.learning_rate / loss_scale
            torch._foreach_add_(self._weights, self._velocities, alpha=-rate)
        return loss.detach()


def _half_type(precision: str, kind: str) -> torch.dtype:
    return torch.bfloat16 if precision == "bf16" or kind == "cpu" else torch.float16


def _words(batch: int, device: torch.device) -> tuple[nn.Module, Tensor, Tensor]:
    vocabulary = models.WordModel.VOCABULARY
    # As in real text, a few words are common and most are rare, so there is much to learn.
    words = (vocabulary ** torch.rand(batch, _SEQUENCE_WORDS + 1, device=device)).long() - 1
    return models.WordModel().to(device), words[:, :-1], words[:, 1:].flatten()


def _images(run: Run, size: int, device: torch.device) -> tuple[nn.Module, Tensor, Tensor]:
    model = models.resnet50(device)
    images = torch.randn(run.batch, 3, size, size, device=device)
    if run.precision != "fp32":  # as a loader on the GPU would give them
        images = images.to(_half_type(run.precision, device.type))
    # Tensor cores want channels last. Plain fp32 convolutions are faster with channels first.
    tf32 = torch.backends.cudnn.allow_tf32 and "tf32" in precisions(device)
    if device.type == "cuda" and (run.precision != "fp32" or tf32):
        model = model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        images = models.with_channels(images, 4).contiguous(memory_format=torch.channels_last)
    return model, images, torch.randint(1000, (run.batch,), device=device)
