"""Loss and accuracy, kept as sums so that batches and processes simply add up."""

import torch
from torch import Tensor


def no_scores(device: torch.device) -> Tensor:
    return torch.zeros(
        4, dtype=torch.float32 if device.type == "mps" else torch.float64, device=device
    )


def ranks(logits: Tensor, labels: Tensor) -> Tensor:
    """How many classes beat each label. Of equal logits, as spike counts often are, the first wins.

    NaN never does.
    """
    own = logits.gather(1, labels[:, None])
    is_earlier = torch.arange(logits.shape[1], device=logits.device) < labels[:, None]
    return torch.where(is_earlier, ~(logits < own), ~(logits <= own)).sum(1)


@torch.no_grad()
def score(logits: Tensor, labels: Tensor, mean_loss: Tensor) -> Tensor:
    """Samples, summed loss, top-1 hits and top-5 hits."""
    rank, samples = ranks(logits, labels), torch.full_like(mean_loss, len(labels))
    return torch.stack([samples, mean_loss * samples, (rank < 1).sum(), (rank < 5).sum()])


def averages(sums: list[float]) -> dict[str, float]:
    samples, loss, top1, top5 = sums
    return {
        "loss": loss / samples,
        "top1": top1 / samples,
        "top5": top5 / samples,
        "samples": round(samples),
    }
