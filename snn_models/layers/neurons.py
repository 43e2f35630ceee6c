"""The paper's two neurons, as snnTorch's `Leaky` with other defaults."""

import math
import weakref
from typing import Any

import snntorch
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..functional.surrogates import RECTANGLE, SpikeFunction, named_surrogate

PAPER_BETA = 1 / (1 + math.exp(-0.5))
_CERTAIN = 1000  # a logit whose sigmoid is exactly 1, but which is finite


class _AllNeurons(snntorch.Leaky):
    """Stands for our neurons in the list that `snntorch.utils.reset` walks, which never shrinks.

    snnTorch reads each entry's `mem` to detach it, and writes it to reset it.
    """

    def __init__(self) -> None:
        nn.Module.__init__(self)
        self.alive: weakref.WeakSet[Any] = weakref.WeakSet()

    def enrol(self, neuron: "Neuron") -> None:
        self.alive.add(neuron)
        if self not in snntorch.SpikingNeuron.instances:
            snntorch.SpikingNeuron.instances.append(self)

    @property
    def mem(self) -> Tensor:
        for neuron in self.alive:
            neuron.mem = neuron.mem.detach()
        return torch.zeros(0)

    @mem.setter
    def mem(self, _rest: Tensor) -> None:
        for neuron in self.alive:
            neuron.reset_mem()


_all_neurons = _AllNeurons()


class Neuron(snntorch.Leaky):
    """What `LIF` and `LIAF` share. Unlike a `Leaky`, it can be freed, copied and pickled."""

    negative_slope: float | None = None
    beta_logit: Tensor
    mem: Tensor

    def __init__(
        self,
        beta: float | Tensor = PAPER_BETA,
        threshold: float | Tensor = 0.5,
        spike_grad: SpikeFunction | str | None = None,
        learn_beta: bool = True,
        *,
        reset_mechanism: str = "zero",
        **options: Any,
    ) -> None:
        spike_grad = named_surrogate(spike_grad) if isinstance(spike_grad, str) else spike_grad
        options |= {"learn_beta": learn_beta, "reset_mechanism": reset_mechanism}
        with torch.device("cpu"):  # `Leaky` reads its own buffers, which "meta" does not allow
            threshold = torch.as_tensor(threshold, dtype=torch.get_default_dtype()).detach().clone()
            super().__init__(beta, threshold, spike_grad or RECTANGLE, **options)
        self.to(torch.get_default_device())
        del self.state_function  # `Leaky` fixes its reset here for good
        snntorch.SpikingNeuron.instances.remove(self)
        _all_neurons.enrol(self)

    def forward(self, input_: Tensor, mem: Tensor | None = None) -> Any:
        if mem is not None and mem.numel() and mem.shape != input_.shape:
            mem = mem.expand_as(input_)  # `Leaky` would start from rest, without a word
        return super().forward(input_, mem)

    def state_function(self, input_: Tensor) -> Tensor:
        by_reset = {"subtract": self._base_sub, "zero": self._base_zero, "none": self._base_int}
        return by_reset[self.reset_mechanism](input_)

    def reset_mem(self) -> Tensor:
        """Go back to rest, and give that membrane, which fits an input of any shape."""
        self.mem = self.threshold.new_zeros(0)
        return self.mem

    def _beta_buffer(self, beta: float | Tensor, learn_beta: bool) -> None:
        values = torch.as_tensor(beta, dtype=torch.float64, device="cpu").detach()
        is_inside = (values > 0) & (values < 1) if learn_beta else (values >= 0) & (values <= 1)
        if not is_inside.all():
            raise ValueError(f"beta lies between 0 and 1, strictly so if it is learnt, not {beta}")
        logit = values.logit().clamp(-_CERTAIN, _CERTAIN).to(self.threshold)
        if hasattr(self, "beta_logit") and self.beta_logit.shape == logit.shape:
            self.beta_logit.detach().copy_(logit)  # an optimiser may hold it
        elif learn_beta:
            self.beta_logit = nn.Parameter(logit)
        else:
            self.register_buffer("beta_logit", logit)

    def __getattr__(self, name: str) -> Any:
        """`beta` is here, not a property, because snnTorch's monitors ask this method."""
        return self.beta_logit.sigmoid() if name == "beta" else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "beta":
            self._beta_buffer(value, isinstance(self.beta_logit, nn.Parameter))
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_buffers": state["_buffers"] | {"mem": self.mem.detach()}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        _all_neurons.enrol(self)

    def _load_from_state_dict(self, *arguments: Any) -> None:
        super()._load_from_state_dict(*arguments)
        if not self.reset_mechanism_val.is_meta:
            self._reset_mechanism = list(self.reset_dict)[self.reset_mechanism_val]


class LIF(Neuron):
    """Leaky integrate-and-fire: `snntorch.Leaky` with a reset to zero, and the paper's defaults.

    Args:
        beta: the membrane's decay at the start; the paper's is sigmoid(0.5).
        threshold: the neuron fires where its membrane is strictly above this.
        spike_grad: any snnTorch surrogate, or a name such as "atan" or "fast_sigmoid:10". The
            default is the paper's rectangle.
        learn_beta: whether the decay is trained, through a sigmoid that keeps it in 0..1.
        options: `Leaky`'s other keywords, such as `init_hidden` and `learn_threshold`.
    """


class LIAF(Neuron):
    """Leaky integrate-and-analog-fire: resets as `LIF` does, but sends LeakyReLU(membrane).

    Its spikes only reset it, and no gradient passes the reset, so `spike_grad` changes nothing.
    """

    def __init__(
        self,
        beta: float | Tensor = PAPER_BETA,
        threshold: float | Tensor = 0.5,
        spike_grad: SpikeFunction | str | None = None,
        learn_beta: bool = True,
        negative_slope: float = 0.2,
        **options: Any,
    ) -> None:
        if options.get("inhibition") or not options.get("reset_delay", True):
            raise ValueError("inhibition and reset_delay=False are for neurons that send spikes")
        super().__init__(beta, threshold, spike_grad, learn_beta, **options)
        self.negative_slope: float = float(negative_slope)

    def fire(self, mem: Tensor) -> Tensor:
        return functional.leaky_relu(mem, self.negative_slope) * self.graded_spikes_factor
