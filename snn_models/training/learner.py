"""A network with its optimiser: what one step of training changes."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from ..networks.resnet import ResNet
from .hardware import Hardware
from .recipe import Recipe
from .scores import no_scores, score


class Learner:
    def __init__(self, model: ResNet, recipe: Recipe, hardware: Hardware, dtype: torch.dtype):
        self.recipe, self.device, self.dtype = recipe, hardware.device, dtype
        self.model = model.to(self.device)
        self.network: Any = self.model
        if hardware.processes > 1:
            self.network = DistributedDataParallel(self.model, gradient_as_bucket_view=True)
            # Afterwards, as torch would refuse these norms on a CPU. They keep the same tensors.
            nn.SyncBatchNorm.convert_sync_batchnorm(self.model)
        self.optimizer = _optimizer(self.model, recipe)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=dtype == torch.float16)

    def step(self, batches: Iterator[list[Tensor]], lr: float) -> Tensor:
        """Learn from the next `recipe.accumulate` batches, and give their scores."""
        sums = no_scores(self.device)
        self.optimizer.zero_grad()
        for remaining in reversed(range(self.recipe.accumulate)):
            frames, labels = (part.to(self.device, non_blocking=True) for part in next(batches)[:2])
            defers_sync = remaining and self.network is not self.model
            with self.network.no_sync() if defers_sync else nullcontext():
                with (
                    torch.autocast(self.device.type, self.dtype)
                    if self.dtype != torch.float32
                    else nullcontext()
                ):
                    logits = self.network(frames).float()
                loss = functional.cross_entropy(
                    logits, labels, label_smoothing=self.recipe.label_smoothing
                )
                self.scaler.scale(loss / self.recipe.accumulate).backward()
            sums += score(logits, labels, loss)
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return sums

    def is_finite(self) -> bool:
        """A spike is 0 or 1 even for NaN, so a finite loss does not vouch for the weights."""
        sums = [values.sum().float() for values in self.model.state_dict().values()]
        return bool(torch.stack(sums).isfinite().all())

    def state(self) -> dict[str, Any]:
        return {
            "model": self.model.config,
            "weights": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
        }

    def restore(self, checkpoint: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(checkpoint["optimizer"])
        if checkpoint["scaler"]:
            self.scaler.load_state_dict(checkpoint["scaler"])


def _optimizer(model: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    groups = [
        {
            "params": [p for p in model.parameters() if p.ndim > 1],
            "weight_decay": recipe.weight_decay,
        },
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, recipe.lr, momentum=0.9, nesterov=True, fused=True)
    adam = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
    return adam(groups, recipe.lr, fused=True)
