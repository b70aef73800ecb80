"""The loop of the `smoke` workload. It prints what it really does, not what it was asked to."""

from __future__ import annotations

import math
import os
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from . import ranks
from .smoke_tasks import MODELS, Batches

_HALVES = {"fp32": None, "fp16": torch.float16, "bf16": torch.bfloat16}
_HELD_OUT = range(10**9, 10**9 + 1)


def _say(text: str) -> None:
    print(text, flush=True)


class Trainer:
    def __init__(self, config: dict[str, Any], rank: int) -> None:
        self.config, self.rank, self.fault = config, rank, config["fault"]
        self.device = torch.device("cpu")
        if config["device"] == "cuda" and self.fault != "cpu_fallback":
            torch.cuda.init()
            self.device = torch.device("cuda", rank % torch.cuda.device_count())
            torch.cuda.set_device(self.device)
        torch.backends.cudnn.allow_tf32 = False  # so that fp32 can be compared with the CPU's
        torch.manual_seed(config["seed"])
        self.model: nn.Module = MODELS[config["model"]]().to(self.device)
        self.saved = torch.load(config["load"], map_location="cpu") if config["load"] else None
        if self.saved:
            self.model.load_state_dict(self.saved["model"])
            _say(f"loaded step {self.saved['step']}")
        self.step = self.saved["step"] if self.saved else 0

    def run(self) -> None:
        if self.config["mode"] == "train":
            self._train()
        self._evaluate()
        _say("finished")

    def _train(self) -> None:
        config, settings = self.config, self.config["optimizer"]
        more = {"momentum": 0.9} if settings["class"] == "SGD" else {}
        rate = settings["learning_rate"]
        optimizer = getattr(torch.optim, settings["class"])(self.model.parameters(), rate, **more)
        if self.saved:
            optimizer.load_state_dict(self.saved["optimizer"])
        network = self._data_parallel() if config["ranks"] > 1 else self.model
        scaler = torch.amp.GradScaler(self.device.type) if config["precision"] == "fp16" else None
        for phase in config["phases"]:
            optimizer.param_groups[0]["lr"] = rate * phase["learning_rate_scale"]
            _say(f"optimizer {type(optimizer).__name__} rate {optimizer.param_groups[0]['lr']:g}")
            loader = self._loader(phase["steps"])
            for batch in loader:
                self._learn(network, optimizer, scaler, *batch)
            _say(f"phase {phase['name']} done with {loader.num_workers} loader workers")
        if config["save"] and self.rank == 0:
            state = {"model": self.model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save({**state, "step": self.step}, config["save"])

    def _data_parallel(self) -> nn.Module:
        """NCCL refuses two ranks on one GPU, so those talk through gloo."""
        own_gpus = self.device.type == "cuda" and torch.cuda.device_count() >= self.config["ranks"]
        ranks.join("nccl" if own_gpus else "gloo", self.rank, self.config["ranks"])
        _say(f"rank {self.rank} joined through {torch.distributed.get_backend()}")
        return nn.parallel.DistributedDataParallel(self.model)

    def _loader(self, steps: int) -> DataLoader[tuple[Tensor, Tensor]]:
        data, stride = self.config["data"], self.config["ranks"]
        seeds = range(self.step * stride + self.rank, (self.step + steps) * stride, stride)
        batches = Batches(self.config["model"], data["batch_size"], seeds)
        pinned = self.device.type == "cuda"
        # Forked workers need not import this package, which has no name that they could find.
        how = "fork" if data["workers"] else None
        return DataLoader(
            batches,
            None,
            num_workers=data["workers"],
            pin_memory=pinned,
            multiprocessing_context=how,
        )

    def _learn(
        self, network: nn.Module, optimizer: Any, scaler: Any, inputs: Tensor, labels: Tensor
    ) -> None:
        self.step += 1
        if self.step == 50 and self.fault == "nan":
            next(self.model.parameters()).data.fill_(math.nan)
        if self.step == 50 and self.fault == "dead_rank" and self.rank == 1:
            os._exit(0)
        half = _HALVES[self.config["precision"]]
        with torch.autocast(self.device.type, half, enabled=half is not None):
            scores = network(inputs.to(self.device))
            loss = nn.functional.cross_entropy(scores, labels.to(self.device))
        if self.step == 1:
            _say(f"computing in {scores.dtype}")
        optimizer.zero_grad()
        if self.fault != "no_learning":
            (scaler.scale(loss) if scaler else loss).backward()
        if scaler and self.fault != "no_learning":
            scaler.step(optimizer)
            scaler.update()
        else:
            optimizer.step()
        _say(f"step {self.step} loss {loss.item():.6f}")

    def _evaluate(self) -> None:
        inputs, labels = Batches(self.config["model"], 2000, _HELD_OUT)[0]
        with torch.no_grad():
            scores = self.model.eval()(inputs.to(self.device))
            size = sum(float(weights.double().abs().sum()) for weights in self.model.parameters())
        _say(f"ran on {scores.device.type}")
        _say(f"accuracy {(scores.argmax(1).cpu() == labels).float().mean():.4f}")
        _say(f"weights {size!r}")
        if torch.distributed.is_initialized():
            sizes = [0.0] * self.config["ranks"]
            torch.distributed.all_gather_object(sizes, size)
            _say("ranks agree" if len(set(sizes)) == 1 else f"ranks differ: {sizes}")
