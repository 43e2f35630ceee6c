from pathlib import Path

import hypothesis
import pytest
import torch

hypothesis.settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared():
    """ImageNet-derived data, which cannot be part of the project. Tests that use it are extra."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no ImageNet photographs beside the checkout")
    return folder
