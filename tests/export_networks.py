"""Small networks in which every layer fires, and what they give for each time step."""

import torch
from torch import nn

from snn_models import plain_torch


def events(*shape):
    return (torch.rand(shape) < 0.3).float()


def lively(model, frames):
    """Random norms with the statistics of `frames`, so that no branch of a block is silent."""
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d) and norm.affine:
            nn.init.uniform_(norm.weight, 0.5, 1.5)
            nn.init.uniform_(norm.bias, -0.2, 0.5)
            norm.momentum = 1.0
    with torch.no_grad(), plain_torch():
        model.train()(frames)
    return model.eval()


def stepped(model, frames):
    """The output and the state after each time step of frames (B, T, ...)."""
    results, state = [], None
    with torch.no_grad(), plain_torch():
        for frame in frames.unbind(1):
            output, state = model.step(frame, state)
            results.append((output, state))
    assert torch.stack([output for output, _ in results]).std(0).any(), "the network is silent"
    return results
