"""What the tests of networks share."""

import json
from pathlib import Path

import reference
import torch

DATA = Path(__file__).parent / "data"


def stand_in(name, dtype=torch.float64):
    facts = json.loads((DATA / "checkpoints" / f"{name}.json").read_text())
    weights = {
        key: torch.as_tensor(reference.stand_in_weight(key, shape))
        for key, shape in facts["shapes"].items()
    }
    weights = {k: v.to(dtype) if v.is_floating_point() else v for k, v in weights.items()}
    return weights, torch.tensor(facts["first_logits"], dtype=dtype)
