"""What a network does on real input: how often its neurons fire, and what its weights meet."""

from contextlib import ExitStack
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

from ..fused.switch import Probe
from ..fused.tensors import attached
from ..layers.fire import Fire
from ..layers.multi_step import neurons_in
from ..layers.neurons import LIAF
from ..networks.blocks import MSBlock, SEWBlock
from ..networks.resnet import ResNet
from .prices import ADDITION_PICOJOULES, MULTIPLICATION_PICOJOULES, Cost, LayerCost

# A layer's sums: neurons' time steps and spikes; shortcuts' additions; and weights' products, the
# additions that its input's counts would bring about, and the calls in which it was analog.
_UPDATES, _SPIKES, _JOINS, _PRODUCTS, _COUNTED, _ANALOG = range(6)
_RECURRENT = nn.RNNBase | nn.RNNCellBase
_WEIGHTED = _ConvNd | nn.Linear | _RECURRENT
_CHECKED_WHOLE = 100_000  # values of an input; of a larger one, after the first, a row is checked


class Activity(Probe):
    """Watches any module for the length of a `with` block, without leaving the fast paths.

    `sums` may be added up over processes, in place, before the results are asked for.
    """

    def __init__(self, model: nn.Module) -> None:
        self._model, self._hooks = model, ExitStack()
        self._head = model.fc if isinstance(model, ResNet) else None
        self.neurons = neurons_in(model)
        self._names: dict[nn.Module, str] = {}
        for name, module in model.named_modules():
            if isinstance(module, Fire):  # its neuron shares its line
                self._names |= {module: name, module.neuron: name}
            elif module in self.neurons or isinstance(module, _WEIGHTED | SEWBlock | MSBlock):
                self._names.setdefault(module, name)
        self.uncounted = [
            name for name, module in model.named_modules() if self._hides_products(name, module)
        ]
        self._rows = {name: row for row, name in enumerate(dict.fromkeys(self._names.values()))}
        device = next((t.device for t in (*model.parameters(), *model.buffers())), None)
        dtype = torch.float32 if device and device.type == "mps" else torch.float64
        self.sums = torch.zeros(len(self._rows), 6, dtype=dtype, device=device)
        self._lowest: dict[nn.Module, int | None] = {}  # of a layer's counts; None if analog

    def __enter__(self) -> Self:
        for module in self._names:
            if not isinstance(module, nn.ReLU):
                self._hooks.enter_context(module.register_forward_hook(self, with_kwargs=True))
        return self

    def __exit__(self, *_error: Any) -> None:
        self._hooks.close()

    @torch.no_grad()
    def __call__(self, module: Any, arguments: Any, keywords: Any, output: Any) -> None:
        if isinstance(module, Fire):
            shortcut = keywords.get("shortcut", arguments[2] if len(arguments) > 2 else None)
            if shortcut is not None:
                self._add(module, _JOINS, shortcut.numel())
        elif isinstance(module, SEWBlock | MSBlock):
            self._add(module, _JOINS, output.numel())
        elif module in self.neurons:
            sent = output[0] if isinstance(output, tuple | list) else output
            sent = module.mem > module.threshold if isinstance(module, LIAF) else sent
            self.fired(module, sent.count_nonzero(), sent.numel())
        else:
            values = (*arguments, *keywords.values())[0]
            if isinstance(module, _RECURRENT):  # its own state is analog
                weights = sum(p.numel() for p in module.parameters() if p.ndim > 1)
                self._add(module, _PRODUCTS, values.numel() // module.input_size * weights)
                self._add(module, _ANALOG, 1)
                return
            fanning = values if getattr(module, "transposed", False) else output
            products = fanning.numel() * module.weight[0].numel()
            if module is self._head and values.ndim == 3:  # it is linear: once, on time's mean
                values, products = values.mean(0), products // len(values)
            self._add(module, _PRODUCTS, products)
            if values.numel():
                self._judge(module, values, products)

    def fired(self, neuron: nn.Module, count: Any, total: int) -> None:
        self._add(neuron, _UPDATES, total)
        self._add(neuron, _SPIKES, count)

    def firing_rates(self) -> dict[str, float]:
        """For each layer of neurons, the share that fires in a time step."""
        rows = zip(self._rows, self.sums.tolist(), strict=True)
        return {name: sums[_SPIKES] / sums[_UPDATES] for name, sums in rows if sums[_UPDATES]}

    def cost(
        self,
        samples: int,
        addition_pj: float = ADDITION_PICOJOULES,
        multiplication_pj: float = MULTIPLICATION_PICOJOULES,
        input_rate: float | None = None,
    ) -> Cost:
        """The cost of one of the `samples` seen. `input_rate` replaces each measured one."""
        if not samples:
            raise ValueError("there are no samples in the batches")
        if self.uncounted:
            raise ValueError(
                f"cannot tell what {self.uncounted[0] or 'the network'} does with its weights: "
                "only those of convolutions, linear and recurrent layers are counted"
            )
        prices, seen = (addition_pj, multiplication_pj), (self.sums / samples).tolist()
        layers = []
        for name, parameters in self._parameters().items():
            updates, _, joins, products, counted, analog = (
                seen[self._rows[name]] if name in self._rows else [0] * 6
            )
            rate = counted / products if products and not analog else None
            if rate is not None and input_rate is not None:
                rate = input_rate
            if rate is not None and rate * addition_pj > sum(prices):
                rate = None  # such large counts, as of a grey picture, are cheaper to multiply
            additions = updates + joins + products * (1 if rate is None else rate)
            multiplications = updates + products * (rate is None)
            layers.append(LayerCost(name, parameters, additions, multiplications, rate, *prices))
        return Cost(layers, *prices)

    def _hides_products(self, name: str, module: nn.Module) -> bool:
        is_free = isinstance(module, nn.Embedding | nn.LayerNorm) or "parametrizations" in name
        own = module.parameters(recurse=False)
        return not (is_free or module in self._names) and any(p.squeeze().ndim > 1 for p in own)

    def _parameters(self) -> dict[str, int]:
        """The number of each layer that has any, or that works."""
        counts: dict[str, int] = {}
        known: set[Tensor] = set()
        for name, module in self._model.named_modules():
            own = set(module.parameters(recurse=False)) - known
            known |= own
            if own or module in self._names:
                name = self._names.get(module, name)
                counts[name] = counts.get(name, 0) + sum(parameter.numel() for parameter in own)
        return counts

    def _add(self, module: nn.Module, column: int, value: Tensor | int) -> None:
        self.sums[self._rows[self._names[module]], column].add_(value)

    def _judge(self, module: nn.Module, values: Tensor, products: int) -> None:
        """Counts are whole numbers from 0, or else spikes with a sign: -1, 0 and 1."""
        total, lowest = attached(values, "total"), self._lowest.get(module, 0)
        if total is None and lowest is not None:
            exact = values if values.is_floating_point() else values.float()
            if module not in self._lowest and any(ends := torch.stack(exact.aminmax()).tolist()):
                lowest = -(ends[0] < 0)  # a device waits for this, until the layer first has input
                self._lowest[module] = lowest = None if _is_analog(exact, lowest) else lowest
            if lowest is not None:
                is_large = values.numel() > _CHECKED_WHOLE and values.ndim > 3
                self._add(
                    module, _ANALOG, _is_analog(_middle_row(exact) if is_large else exact, lowest)
                )
                dtype = torch.promote_types(exact.dtype, torch.float32)
                total = (exact.abs() if lowest else exact).sum(dtype=dtype).to(self.sums.dtype)
        if total is None:
            self._add(module, _ANALOG, 1)
        else:
            self._add(module, _COUNTED, total * (products / values.numel()))


def _middle_row(values: Tensor) -> Tensor:
    return values[..., values.shape[-2] // 2, :]


def _is_analog(values: Tensor, lowest: int) -> Tensor:
    outside = values.abs() > 1 if lowest else values < 0
    return (outside | (values.frac() != 0)).any()
