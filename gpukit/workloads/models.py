"""ResNet-50 and the LSTM, for the training workload. GPT-2 has a module of its own."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional


def _convolution(
    inputs: int, outputs: int, size: int, device: torch.device, stride: int = 1
) -> list[nn.Module]:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False, device=device)
    return [layer, _norm(outputs, device)]


def _norm(channels: int, device: torch.device) -> nn.Module:
    norm = nn.BatchNorm2d(channels, device=device)
    norm.num_batches_tracked = None  # nothing reads it, and counting takes a kernel in each layer
    return norm


class FirstConvolution(nn.Conv2d):
    """Takes images of three channels, or with a fourth of zeros, which suits tensor cores."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(3, 64, 7, stride=2, padding=3, bias=False, device=device)

    def forward(self, images: Tensor) -> Tensor:
        filters = with_channels(self.weight, images.shape[1])
        return functional.conv2d(images, filters, stride=self.stride, padding=self.padding)


def with_channels(images: Tensor, channels: int) -> Tensor:
    """Add channels of zeros, up to a number."""
    return functional.pad(images, [0, 0, 0, 0, 0, channels - images.shape[1]])


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, device: torch.device) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            *_convolution(inputs, width, 1, device),
            nn.ReLU(inplace=True),
            *_convolution(width, width, 3, device, stride),
            nn.ReLU(inplace=True),
            *_convolution(width, 4 * width, 1, device),
        )
        self.shortcut = nn.Sequential()
        if stride != 1 or inputs != 4 * width:
            self.shortcut = nn.Sequential(*_convolution(inputs, 4 * width, 1, device, stride))

    def forward(self, images: Tensor) -> Tensor:
        return torch.relu_(self.residual(images).add_(self.shortcut(images)))


def resnet50(device: torch.device) -> nn.Module:
    """ResNet-50 v1.5, which strides in the 3×3 convolution, for 1,000 classes."""
    # ReLU gives the same after the pooling as before it, on a quarter of the values.
    layers = [FirstConvolution(device), _norm(64, device), nn.MaxPool2d(3, 2, 1), nn.ReLU()]
    channels = 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            layers.append(Bottleneck(channels, width, stride, device))
            channels = 4 * width
    classes = nn.Linear(channels, 1000, device=device)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), classes)


class WordModel(nn.Module):
    """A two-layer LSTM language model, with a vocabulary the size of WikiText-2's."""

    VOCABULARY = 33_278

    def __init__(self, units: int = 650, dropout: float = 0.5) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Embedding(self.VOCABULARY, units), nn.Dropout(dropout))
        self.lstm = nn.LSTM(units, units, num_layers=2, dropout=dropout, batch_first=True)
        self.decode = nn.Sequential(nn.Dropout(dropout), nn.Linear(units, self.VOCABULARY))

    def forward(self, words: Tensor) -> Tensor:
        scores: Tensor = self.decode(self.lstm(self.embed(words))[0])
        return scores.flatten(0, 1)
