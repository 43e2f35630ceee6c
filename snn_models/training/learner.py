"""A network with its optimiser: what one update changes."""

from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from ..functional.normalization import Norm
from ..fused.padding import Convolution, keep_padding_safe
from ..layers.convolutions import StepConv, VolumeConv
from ..layers.multi_step import MultiStep
from ..layers.torch_layers import is_torch
from ..networks.resnet import ResNet
from .data.loading import Batch
from .network.classifier import Classifier
from .objective import Objective
from .process.hardware import Hardware
from .process.randomness import reseed, seed_for
from .results.scores import no_scores, score
from .settings.recipe import Recipe

_SMALL_BATCH = 16
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_STAGES = {"layer2": 1, "layer3": 2, "layer4": 3, "fc": 4}


class Learner:
    """`classifier` is on the device, and inspected. Close the learner to leave no hook on it."""

    def __init__(
        self, classifier: Classifier, objective: Objective, hardware: Hardware, dtype: torch.dtype
    ) -> None:
        self.objective, self.recipe, self.hardware = objective, objective.recipe, hardware
        self.classifier, self.model, self._hooks = classifier, classifier.model, ExitStack()
        device = hardware.device.type
        applied_by_us = set(_convolutions_that_we_apply(self.model))
        if device == "cuda" and classifier.is_ours:  # other networks may `view` their maps
            for weight in (conv.weight for conv in applied_by_us):
                weight.data = weight.data.to(memory_format=_CHANNELS_LAST[weight.ndim])
        if device == "cpu" and dtype != torch.float32:
            for layer in self.model.modules():
                if isinstance(layer, Convolution) and layer not in applied_by_us:
                    keep_padding_safe(layer, self._hooks)
        self.network: Any = self._in_parallel() if hardware.processes > 1 else classifier
        self.optimizer, self._shares = _optimizer(self.model, self.recipe)
        self.scaler = torch.amp.GradScaler(device, enabled=dtype == torch.float16)
        self._autocast = nullcontext() if dtype == torch.float32 else torch.autocast(device, dtype)

    def start_epoch(self) -> None:
        self.model.train()
        for name, layer in self.model.named_modules():
            if self.recipe.freeze_norms and isinstance(layer, Norm) and _stage_of(name):
                layer.eval()

    def update(self, batches: Iterator[Batch], lr: float, seed: int = 0) -> Tensor:
        """Learn from the next `recipe.accumulate` batches, and give their scores."""
        sums, passes = no_scores(self.hardware.device), self.recipe.accumulate
        self.optimizer.zero_grad()
        for remaining in reversed(range(passes)):
            batch, own_seed = next(batches), seed_for(seed, remaining, self.hardware.rank)
            reseed(own_seed, self.hardware.device)  # for dropout
            defers_sync = remaining and self.network is not self.classifier
            with self.network.no_sync() if defers_sync else nullcontext():
                loss, logits, labels = self.objective(self.network, batch, self._autocast, own_seed)
                self.scaler.scale(loss / passes).backward()
            sums += score(logits, labels, loss)
        for group, share in zip(self.optimizer.param_groups, self._shares, strict=True):
            group["lr"] = lr * share
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return sums

    def is_finite(self) -> bool:
        """A spike is 0 or 1 even for NaN, so a finite loss does not vouch for the weights."""
        # A fixed decay of 0 or 1 is an infinite logit, so buffers may be infinite, but not NaN.
        weights = torch.stack(torch._foreach_norm([p.detach() for p in self.model.parameters()], 1))
        buffers = [values for values in self._kept_buffers() if values.is_floating_point()]
        sizes = torch.stack([weights[0], *(torch._foreach_norm(buffers, 1) if buffers else ())])
        return bool(weights.isfinite().all() & ~sizes.isnan().any())

    def share_buffers(self) -> None:
        """Give every process the running statistics that the checkpoint holds: the first one's."""
        if self.hardware.processes > 1:
            for values in self._kept_buffers():
                distributed.broadcast(values, 0)

    def state(self) -> dict[str, Any]:
        return {
            "weights": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
        }

    def restore(self, checkpoint: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(checkpoint["optimizer"])
        for weight, state in self.optimizer.state.items():  # a fused optimiser ignores strides
            for name in state.keys() - {"step"}:
                state[name] = _laid_out_as(weight, state[name])
        if checkpoint["scaler"]:
            self.scaler.load_state_dict(checkpoint["scaler"])

    def close(self) -> None:
        self._hooks.close()
        self.classifier.rest()
        self.model.eval().zero_grad()

    def _kept_buffers(self) -> list[Tensor]:
        kept = self.model.state_dict().keys()  # not a neuron's state
        return [values for name, values in self.model.named_buffers() if name in kept]

    def _in_parallel(self) -> DistributedDataParallel:
        network = DistributedDataParallel(
            self.classifier,
            gradient_as_bucket_view=True,
            find_unused_parameters=not isinstance(self.model, ResNet),
        )
        network.broadcast_buffers = False  # now that all have started from the same ones
        for weight in self.model.parameters():
            if weight.requires_grad and weight.ndim > 2:  # DDP minds even an axis of length 1
                self._hooks.enter_context(weight.register_hook(partial(_laid_out_as, weight)))
        is_small = self.recipe.batch_size < _SMALL_BATCH and self.classifier.is_ours
        if is_small if self.recipe.sync_norms is None else self.recipe.sync_norms:
            # Afterwards, as torch would refuse these norms on a CPU. They keep the same tensors.
            nn.SyncBatchNorm.convert_sync_batchnorm(self.model)
        return network


def _convolutions_that_we_apply(module: nn.Module, we_call: bool = False) -> Iterator[Convolution]:
    """Not a layer that a user's own module calls, as that may `view` what it gives."""
    if isinstance(module, (nn.Conv2d, nn.Conv3d) if we_call else (StepConv, VolumeConv)):
        yield module
    we_call = isinstance(module, MultiStep) or (we_call and type(module) is nn.Sequential)
    for child in module.children():
        yield from _convolutions_that_we_apply(child, we_call and is_torch(child))


def _laid_out_as(weight: Tensor, values: Tensor) -> Tensor:
    if values.stride() == weight.stride():
        return values
    axes = zip(weight.shape, weight.stride(), values.stride(), strict=True)
    if all(length == 1 or wanted == found for length, wanted, found in axes):
        return values.as_strided(weight.shape, weight.stride())
    return torch.empty_like(weight).copy_(values)


def _stage_of(name: str) -> int:
    """From 0, for a ResNet's stem and first stage, to 4 for its linear layer."""
    return _STAGES.get(name.split(".")[0], 0)


def _optimizer(model: nn.Module, recipe: Recipe) -> tuple[torch.optim.Optimizer, list[float]]:
    """The optimiser, and each of its groups' share of the learning rate."""
    rates = recipe.stage_rates or (1.0,) * 5
    weights = [(rates[_stage_of(n)], p) for n, p in model.named_parameters()]
    kinds = [(share, decays) for share in dict.fromkeys(rates) for decays in (True, False)]
    groups = [
        {
            "params": [p for own, p in weights if (own, p.ndim > 1) == (share, decays)],
            "weight_decay": recipe.weight_decay * decays,
        }
        for share, decays in kinds
    ]
    optimizer: torch.optim.Optimizer
    if recipe.optimizer == "sgd":
        optimizer = torch.optim.SGD(groups, recipe.lr, momentum=0.9, nesterov=True, fused=True)
        for _, weight in weights:  # torch leaves these unset if float16's first update is skipped
            optimizer.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    else:
        adam = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
        optimizer = adam(groups, recipe.lr, fused=True)
    return optimizer, [share for share, _ in kinds]
