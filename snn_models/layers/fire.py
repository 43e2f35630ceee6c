"""Any neuron through all time steps, with its norm, shortcut and pool."""

from functools import cache
from typing import Any

import snntorch
import torch
from torch import Tensor, nn

from ..functional.dynamics import Dynamics
from ..functional.normalization import normalise
from ..functional.steps import Pool
from ..functional.surrogates import Surrogate, recognised
from ..fused import firing
from ..fused.switch import is_watched, may_fuse, probes
from .neurons import LIAF, LIF, Neuron
from .stepping import is_elementwise, run_stepped
from .streaming import check_fit, is_streaming, leave_state, take_state

_RESET_OF = {"_base_sub": "subtract", "_base_zero": "zero", "_base_int": "none"}
# These take all time steps at once themselves, time first.
_PARALLEL = ("LeakyParallel", "StateLeaky", "LinearLeaky", "AssociativeLeaky")


class Fire(nn.Module):
    """Runs a neuron from rest through `norm(current) + shortcut`, each (B, T, C, ...).

    The norm is an argument, not a child, so that it stays an ordinary module of the network,
    which `SyncBatchNorm.convert_sync_batchnorm` can replace. `neuron` may be `nn.ReLU()`.
    """

    def __init__(self, neuron: nn.Module) -> None:
        super().__init__()
        if not isinstance(neuron, nn.Module):
            raise TypeError(f"Fire takes a neuron, such as LIF(), not {neuron!r}")
        self.neuron = neuron

    def forward(
        self, current: Tensor, norm: nn.Module | None = None, shortcut: Tensor | None = None,
        pool: Pool | None = None,
    ) -> Tensor:  # fmt: skip
        return fire(self.neuron, current, norm, shortcut, pool)

    def pooled(self, current: Tensor, norm: nn.Module | None, pool: Pool) -> Tensor:
        """The pooled output. A hook still sees it before the pool."""
        return pool(self(current, norm)) if is_watched(self) else self(current, norm, None, pool)

    def extra_repr(self) -> str:
        return path_of(self.neuron)


def fire(
    neuron: Any, current: Tensor, norm: nn.Module | None = None, shortcut: Tensor | None = None,
    pool: Pool | None = None,
) -> Tensor:  # fmt: skip
    """pool(neuron(norm(current) + shortcut)), by the fastest path that is right."""
    if current.ndim < 2 or not current.shape[1]:
        raise ValueError(f"expected time steps of shape (B, T, ...), got {tuple(current.shape)}")
    is_relu = type(neuron) is nn.ReLU and not is_watched(neuron)
    state, watchers = {} if is_relu else take_state(), probes(neuron)
    dynamics = None if _why_stepped(neuron) else dynamics_of(neuron, current.device)
    if dynamics and "mem" in state:
        check_fit("mem", state["mem"], current[:, 0])
    if dynamics and may_fuse() and (is_relu or _has_unit_gain(neuron)):
        carries = is_streaming() and not is_relu
        if fused := firing.fire(
            dynamics, current, norm, shortcut, pool, state.get("mem"),
            with_membrane=carries, with_count=bool(watchers),
        ):  # fmt: skip
            for probe in watchers:
                probe.fired(neuron, fused.spikes, current.numel())
            if carries:
                leave_state({"mem": fused.membrane})
            return fused.output
    current = current if norm is None else normalise(norm, current)
    current = current if shortcut is None else current + shortcut
    if is_relu:
        output = current.relu()
    elif dynamics and not watchers:
        output, membrane = dynamics.run(current, state.get("mem"))
        output = (output * neuron.graded_spikes_factor).to(output.dtype)
        leave_state({"mem": membrane})
    else:
        output = _call(neuron, current, state)
    return pool(output) if pool else output


def path_of(neuron: Any) -> str:
    """How a neuron runs, in words."""
    if reason := _why_plain(neuron):
        return f"plain torch: {reason}"
    varies = any(values.numel() > 1 for values in dynamics_of(neuron, torch.device("cpu"))[:2])
    return "fused, if its beta and threshold go by channel" if varies else "fused"


def _why_plain(neuron: Any) -> str | None:
    """What keeps a neuron from the kernels, on its present device and in its dtype."""
    if reason := _why_stepped(neuron):
        return reason
    like = getattr(neuron, "threshold", torch.zeros(()))
    dtype = like.dtype if like.is_floating_point() else torch.float32
    if reason := firing.why_plain(dynamics_of(neuron, like.device), like.device, dtype):
        return reason
    return None if type(neuron) is nn.ReLU or _has_unit_gain(neuron) else "its spikes are graded"


def dynamics_of(neuron: Any, device: torch.device) -> Dynamics:
    """The constants of a `Leaky`, or of ReLU, which is an analog neuron without a memory."""
    if type(neuron) is nn.ReLU:
        zero = _zero(device) if may_fuse() else torch.zeros((), device=device)
        return Dynamics(zero, zero, 0.0, reset="none")
    is_ours = isinstance(neuron, Neuron)
    return Dynamics(
        neuron.beta_logit if is_ours else neuron.beta,
        neuron.threshold,
        neuron.negative_slope if is_ours else None,
        recognised(neuron.spike_grad),
        neuron.reset_mechanism,
        bool(neuron.reset_delay),
        is_ours,
    )


def _why_stepped(neuron: Any) -> str | None:
    """Why only calling the neuron tells what it does."""
    if type(neuron) not in (LIF, LIAF, snntorch.Leaky, nn.ReLU):
        return f"no kernel has the equations of {type(neuron).__name__}"
    if is_watched(neuron):
        return "a hook watches it"
    if type(neuron) is nn.ReLU:
        return None
    if not isinstance(recognised(neuron.spike_grad), Surrogate):  # it decides the reset too
        return "no kernel has its spike_grad"
    if neuron.inhibition or neuron.state_quant:
        return "no kernel has inhibition or state_quant"
    # Setting a `Leaky`'s reset_mechanism changes only part of what it does.
    if type(neuron) is snntorch.Leaky:
        built_with = _RESET_OF.get(getattr(neuron.state_function, "__name__", ""))
        if built_with != neuron.reset_mechanism:
            return "its reset was changed after it was built"
    return None


def _call(neuron: nn.Module, current: Tensor, state: dict[str, Any]) -> Tensor:
    is_parallel = any(kind.__name__ in _PARALLEL for kind in type(neuron).__mro__)
    if is_parallel or getattr(neuron, "step_mode", None) == "m":  # the latter is SpikingJelly's
        if is_streaming():
            raise TypeError(f"{type(neuron).__name__} takes all time steps at once: it cannot step")
        # One call, in which the axis that is stepped through is a new one of length 1.
        return run_stepped(neuron, current.transpose(0, 1)[:, None], {})[0][:, 0].transpose(0, 1)
    dtype = torch.promote_types(current.dtype, torch.float32)  # of the membranes
    output, state = run_stepped(
        neuron, current.to(dtype) if is_elementwise(neuron) else current, state
    )
    leave_state(state)
    is_neuron = isinstance(neuron, snntorch.SpikingNeuron)
    return output.to(current.dtype) if is_neuron and current.is_floating_point() else output


def _has_unit_gain(neuron: Any) -> bool:
    gain = neuron.graded_spikes_factor
    if gain.requires_grad or gain.ndim or gain.is_meta:
        return False
    if gain.is_cpu or gain.is_inference():
        return gain.item() == 1
    if vars(gain).get("_read_at") != gain._version:  # reading would make a GPU wait each time
        vars(gain).update(_read_at=gain._version, _is_one=gain.item() == 1)
    return vars(gain)["_is_one"]


@cache
def _zero(device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return torch.zeros((), dtype=torch.float32, device=device)
