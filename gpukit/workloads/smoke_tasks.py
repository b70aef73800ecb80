"""Three small models, each with synthetic data that it can learn."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset


def _true_weights(*shape: int) -> Tensor:
    """Make the rule behind the data, which is the same in every process."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(12345))


class Recommender(nn.Module):
    """Click-through: eight categorical fields, whose values each push towards a click or away."""

    FIELDS, VALUES = 8, 30

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(self.FIELDS * self.VALUES, 8)
        nn.init.normal_(self.embed.weight, std=0.3)
        self.head = nn.Sequential(nn.Linear(8 * self.FIELDS, 32), nn.ReLU(), nn.Linear(32, 2))

    def forward(self, ids: Tensor) -> Tensor:
        scores: Tensor = self.head(self.embed(ids).flatten(1))
        return scores

    @classmethod
    def batch(cls, size: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        ids = torch.randint(cls.VALUES, (size, cls.FIELDS), generator=generator)
        ids += cls.VALUES * torch.arange(cls.FIELDS)
        return ids, (_true_weights(cls.FIELDS * cls.VALUES)[ids].sum(1) > 0).long()


class ConvNet(nn.Sequential):
    """Which of four patterns is under the noise?"""

    def __init__(self) -> None:
        super().__init__(
            *(nn.Conv2d(1, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU()),
            *(nn.MaxPool2d(2), nn.Conv2d(8, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(256, 4)),
        )

    @staticmethod
    def batch(size: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        labels = torch.randint(4, (size,), generator=generator)
        noise = torch.randn(size, 1, 12, 12, generator=generator)
        return _true_weights(4, 1, 12, 12)[labels] + 2.5 * noise, labels


class Transformer(nn.Module):
    """Which token came first? The answer is read at the last place, so it takes attention."""

    TOKENS, LENGTH = 8, 6

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(self.TOKENS, 32)
        self.places = nn.Parameter(torch.randn(self.LENGTH, 32))
        self.layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0, batch_first=True)
        self.head = nn.Linear(32, self.TOKENS)

    def forward(self, tokens: Tensor) -> Tensor:
        scores: Tensor = self.head(self.layer(self.embed(tokens) + self.places)[:, -1])
        return scores

    @classmethod
    def batch(cls, size: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        tokens = torch.randint(cls.TOKENS, (size, cls.LENGTH), generator=generator)
        return tokens, tokens[:, 0].clone()


MODELS: dict[str, type[Recommender | ConvNet | Transformer]] = {
    "recommender": Recommender,
    "convnet": ConvNet,
    "transformer": Transformer,
}


class Batches(Dataset):  # type: ignore[type-arg]
    """A batch for each seed. So neither loader workers nor a resumed run change the data."""

    def __init__(self, model: str, size: int, seeds: range) -> None:
        self.model, self.size, self.seeds = model, size, seeds

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return MODELS[self.model].batch(self.size, torch.Generator().manual_seed(self.seeds[index]))
