"""Loss and accuracy, kept as sums so that batches and processes simply add up."""

import torch
from torch import Tensor


def no_scores(device: torch.device) -> Tensor:
    return torch.zeros(
        4, dtype=torch.float32 if device.type == "mps" else torch.float64, device=device
    )


@torch.no_grad()
def score(logits: Tensor, labels: Tensor, mean_loss: Tensor) -> Tensor:
    """Samples, summed loss, top-1 hits and top-5 hits."""
    hits = logits.topk(min(5, logits.shape[1])).indices == labels[:, None]
    samples = torch.full_like(mean_loss, len(labels))
    return torch.stack([samples, mean_loss * samples, hits[:, 0].sum(), hits.sum()])


def averages(sums: list[float]) -> dict[str, float]:
    samples, loss, top1, top5 = sums
    return {
        "loss": loss / samples,
        "top1": top1 / samples,
        "top5": top5 / samples,
        "samples": round(samples),
    }
