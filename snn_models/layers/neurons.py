"""The paper's two neurons, as snnTorch neurons."""

import math

import snntorch
import torch
from torch import Tensor, nn

from ..functional.dynamics import Dynamics, SpikeFunction, rectangle

PAPER_BETA = 1 / (1 + math.exp(-0.5))


class Neuron(snntorch.SpikingNeuron):
    """What `LIF` and `LIAF` share. It keeps no state: the caller hands the membrane back."""

    negative_slope: float | None = None

    def __init__(
        self,
        beta: float = PAPER_BETA,
        threshold: float = 0.5,
        spike_grad: SpikeFunction | None = None,
        learn_beta: bool = True,
    ) -> None:
        if torch.as_tensor(beta).numel() != 1:
            raise ValueError("beta is one number for the whole layer")
        if not 0 <= beta <= 1 or (learn_beta and beta in (0, 1)):
            raise ValueError(f"beta lies between 0 and 1, strictly so if it is learnt, not {beta}")
        super().__init__(float(threshold), spike_grad or rectangle, reset_mechanism="zero")
        # snnTorch lists every neuron for its global reset, which would keep this one alive.
        snntorch.SpikingNeuron.instances.remove(self)
        logit = torch.tensor(float(beta), dtype=torch.float64).logit().to(self.threshold.dtype)
        if learn_beta:
            self.beta_logit = nn.Parameter(logit)
        else:
            self.register_buffer("beta_logit", logit)

    @property
    def beta(self) -> Tensor:
        """The membrane's decay from one step to the next."""
        return self.beta_logit.sigmoid()

    def dynamics(self) -> Dynamics:
        return Dynamics(self.beta, self.threshold, self.negative_slope, self.spike_grad)

    def forward(self, input_: Tensor, mem: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """One step: (output, membrane). Without `mem` the neuron starts at rest."""
        if mem is None or mem.numel() == 0:
            mem = torch.zeros_like(input_)
        return self.dynamics().step(input_, mem)

    def reset_mem(self) -> Tensor:
        """The membrane at rest, which fits an input of any shape."""
        return self.threshold.new_zeros(0)

    init_leaky = reset_mem


class LIF(Neuron):
    """Leaky integrate-and-fire: `snntorch.Leaky` with a reset to zero, and the paper's defaults.

    Args:
        beta: the membrane's decay at the start; the paper's is sigmoid(0.5).
        threshold: the neuron fires where its membrane is strictly above this.
        spike_grad: any snnTorch surrogate. The default is the paper's rectangle.
        learn_beta: whether the decay is trained, through a sigmoid that keeps it in 0..1.
    """


class LIAF(Neuron):
    """Leaky integrate-and-analog-fire: resets as `LIF` does, but sends LeakyReLU(membrane).

    Its spikes only reset it, and no gradient passes the reset, so `spike_grad` changes nothing.
    """

    def __init__(
        self,
        beta: float = PAPER_BETA,
        threshold: float = 0.5,
        spike_grad: SpikeFunction | None = None,
        learn_beta: bool = True,
        negative_slope: float = 0.2,
    ) -> None:
        super().__init__(beta, threshold, spike_grad, learn_beta)
        self.negative_slope = float(negative_slope)
