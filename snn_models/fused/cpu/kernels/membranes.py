"""One time step of a vector of neurons, forward and backward: `functional.dynamics` for the CPU."""

import math
from typing import NamedTuple

from ....functional.surrogates import SLOPES
from .simd import Vec, fma, inline, magnitude, splat, where

RESETS = ("none", "zero", "subtract")
_, _ZERO, _SUBTRACT = range(3)
SURROGATES = tuple(SLOPES)
_RECTANGLE, _TRIANGLE, _ATAN, _SIGMOID, _FAST_SIGMOID = map(
    SURROGATES.index, ("rectangle", "triangle", "atan", "sigmoid", "fast_sigmoid")
)
ANALOG = len(SURROGATES)  # in a surrogate's place


class Neuron(NamedTuple):
    decay: Vec
    threshold: Vec
    shape: Vec  # the surrogate's sharpness, or the analog output's negative slope
    surrogate: int
    reset: int
    resets_at_once: int


@inline
def _kept(n: Neuron, previous: Vec, value: Vec) -> Vec:
    return where(previous > n.threshold, 0.0, value) if n.reset == _ZERO else value


@inline
def _above(n: Neuron, membrane: Vec) -> Vec:
    return where(membrane > n.threshold, 1.0, 0.0)


@inline
def charge(n: Neuron, previous: Vec, current: Vec) -> Vec:
    """u[t]. Both passes call this, and it leaves the compiler no choice of rounding."""
    charged = fma(n.decay, _kept(n, previous, previous), current)
    if n.reset == _SUBTRACT:
        return charged - where(previous > n.threshold, n.threshold, 0.0)
    return charged


@inline
def send(n: Neuron, charged: Vec) -> Vec:
    if n.surrogate == ANALOG:
        return where(charged > 0.0, charged, n.shape * charged)
    return _above(n, charged)


@inline
def settle(n: Neuron, previous: Vec, charged: Vec) -> Vec:
    """m[t]."""
    if not n.resets_at_once:
        return charged
    lost = charged if n.reset == _ZERO else n.threshold
    return charged - (_above(n, charged) - _above(n, previous)) * lost


@inline
def _exp(x: Vec) -> Vec:
    """For x ≥ 0, and no more than e³². LLVM's own would take one lane at a time."""
    small, power = where(x > 32.0, 1.0, x * (1 / 32)), splat(1.0)
    for term in range(9, 0, -1):
        power = fma(power, small * (1 / term), 1.0)
    for _ in range(5):
        power = power * power
    return power


@inline
def _slope(n: Neuron, excess: Vec) -> Vec:
    k, x = n.shape, magnitude(n.shape * excess)
    if n.surrogate == _RECTANGLE:
        return where(splat(0.5) > x, k, 0.0)
    if n.surrogate == _ATAN:
        return 0.5 * k / (1.0 + (math.pi**2 / 4) * x * x)
    if n.surrogate == _FAST_SIGMOID:
        return 1.0 / ((1.0 + x) * (1.0 + x))
    if n.surrogate == _TRIANGLE:
        return where(splat(1.0) > x, k * (1.0 - x), 0.0)
    if n.surrogate == _SIGMOID:
        power = _exp(x)
        return k * power / ((1.0 + power) * (1.0 + power))
    return where(splat(0.0) > excess, k, 0.0 - k)


@inline
def pull_back(
    n: Neuron, previous: Vec, charged: Vec, sent: Vec, later: Vec
) -> tuple[Vec, Vec, Vec, Vec]:
    """From the gradients of the output and m[t], those of x[t], m[t-1], decay and threshold."""
    threshold = splat(0.0)
    if n.resets_at_once:
        change = _above(n, charged) - _above(n, previous)
        if n.reset == _ZERO:
            sent, later = sent - later * charged, later * (1.0 - change)
        else:
            sent, threshold = sent - later * n.threshold, 0.0 - later * change
    if n.surrogate == ANALOG:
        current = later + where(charged > 0.0, sent, n.shape * sent)
    else:
        through_spike = sent * _slope(n, charged - n.threshold)
        current, threshold = later + through_spike, threshold - through_spike
    if n.reset == _SUBTRACT:
        threshold = threshold - where(previous > n.threshold, current, 0.0)
    carried = _kept(n, previous, current)
    return current, n.decay * carried, carried * previous, threshold
