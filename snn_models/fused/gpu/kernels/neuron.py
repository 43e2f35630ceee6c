"""One time step of `functional.dynamics`, shared by the forward and the backward kernel.

They are built without contraction into FMAs, so both round alike and see the same spikes.
"""

import triton
import triton.language as tl


@triton.jit
def constant(values, channel, channels, BY_CHANNEL: tl.constexpr):
    return tl.load(values + channel, channel < channels, 0) if BY_CHANNEL else tl.load(values)


@triton.jit
def decay_and_slope(raw, IS_LOGIT: tl.constexpr):
    """The decay, and its derivative by the raw value."""
    if IS_LOGIT:
        decay = 1 / (1 + tl.exp(-raw))
        slope = decay * (1 - decay)
    else:
        decay = tl.where(raw < 0, 0.0, tl.where(raw > 1, 1.0, raw))
        slope = (decay == raw).to(tl.float32)
    return decay, slope


@triton.jit
def load_or_zeros(values, at, mask):
    if values is None:
        loaded = tl.zeros(at.shape, tl.float32)
    else:
        loaded = tl.load(values + at, mask, 0).to(tl.float32)
    return loaded


@triton.jit
def neuron_input(current, shortcut, table, norm, at, mask):
    """norm(current) + shortcut, and the current less its mean."""
    centred = tl.load(current + at, mask, 0).to(tl.float32)
    total = centred
    if table is not None:
        mean, scale, bias = norm
        centred -= mean
        total = tl.fma(centred, scale, bias)
    if shortcut is not None:
        total += tl.load(shortcut + at, mask, 0).to(tl.float32)
    return total, centred


@triton.jit
def step(total, membrane, decay, threshold, RESET: tl.constexpr, DELAYED: tl.constexpr):
    """u[t] and m[t]."""
    fired = membrane > threshold
    if RESET == "zero":
        membrane = tl.where(fired, 0.0, membrane)
    charged = decay * membrane + total
    if RESET == "subtract":
        charged -= threshold * fired.to(tl.float32)
    membrane = charged
    if not DELAYED:
        change = (charged > threshold).to(tl.float32) - fired.to(tl.float32)
        membrane -= change * (charged if RESET == "zero" else threshold)
    return charged, membrane


@triton.jit
def surrogate_slope(excess, sharpness, NAME: tl.constexpr):
    """`functional.surrogates.SLOPES`."""
    distance = tl.abs(sharpness * excess)
    if NAME == "rectangle":
        slope = tl.where(distance < 0.5, sharpness, 0.0)
    elif NAME == "triangle":
        slope = sharpness * tl.maximum(1 - distance, 0.0)
    elif NAME == "atan":
        angle = 1.5707963267948966 * distance
        slope = 0.5 * sharpness / (1 + angle * angle)
    elif NAME == "sigmoid":
        tail = tl.exp(-distance)
        slope = sharpness * tail / ((1 + tail) * (1 + tail))
    elif NAME == "fast_sigmoid":
        slope = 1 / ((1 + distance) * (1 + distance))
    else:
        tl.static_assert(NAME == "triangular")
        slope = tl.where(excess >= 0, -sharpness, sharpness)
    return slope


@triton.jit
def step_back(
    sent_grad, membrane_grad, before, charged, decay, threshold, steepness,
    RESET: tl.constexpr, DELAYED: tl.constexpr, SURROGATE: tl.constexpr,
):  # fmt: skip
    """The gradients of a time step's input, m[t-1], decay and threshold. `before` is m[t-1].

    `steepness` is the surrogate's sharpness, or without one the analog output's negative slope.
    """
    fired = before > threshold
    grad, threshold_grad = membrane_grad, tl.zeros_like(membrane_grad)
    if not DELAYED:
        change = (charged > threshold).to(tl.float32) - fired.to(tl.float32)
        if RESET == "zero":
            sent_grad -= membrane_grad * charged
            grad -= membrane_grad * change
        else:
            sent_grad -= membrane_grad * threshold
            threshold_grad -= membrane_grad * change
    if SURROGATE is None:
        grad += tl.where(charged > 0, sent_grad, sent_grad * steepness)
    else:
        excess = charged - threshold
        excess_grad = sent_grad * surrogate_slope(excess, steepness, SURROGATE)
        excess_grad = tl.where(tl.abs(excess) < float("inf"), excess_grad, 0.0)
        grad += excess_grad
        threshold_grad -= excess_grad
    before_grad = grad * decay
    if RESET == "zero":
        before, before_grad = tl.where(fired, 0.0, before), tl.where(fired, 0.0, before_grad)
    elif RESET == "subtract":
        threshold_grad -= tl.where(fired, grad, 0.0)
    return grad, before_grad, grad * before, threshold_grad
