"""The CPU's fused layer against the plain definition, in float64."""

import pytest
import torch
from firing_checks import Case, Unit, assert_near, check_firing, firing_cases, is_fused
from hypothesis import given, settings
from torch import nn

from snn_models import Fire, MultiStep, plain_torch
from snn_models.functional.steps import Pool


@settings(max_examples=250)
@given(firing_cases)
def test_firing_equals_the_definition(case):
    check_firing(case)


@pytest.mark.parametrize(
    "shape", [(2, 3, 16, 1, 1), (2, 3, 5, 2, 7), (3, 4, 12, 13, 12), (1, 1, 3, 4, 4)]
)
@pytest.mark.parametrize("threads", [1, 2])
def test_firing_pools_tiny_inputs_and_spans_chunks(shape, threads):
    usual_threads = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        check_firing(Case(shape=shape, shortcut=True, pool=Pool(3, 2)))
    finally:
        torch.set_num_threads(usual_threads)


def test_statistics_survive_a_mean_far_beyond_the_spread():
    unit, current = Unit(Case(kind="liaf")), torch.randn(4, 8, 16, 20, 20) + 30_000
    unit.norm.momentum = 1.0
    assert is_fused(unit(current)[0])
    assert_near(unit.norm.running_var, current.double().var((0, 1, 3, 4)), 1e-5)


def test_a_max_pool_hides_no_nan():
    current = torch.ones(1, 1, 16, 4, 4)
    current[0, 0, 3, 1, 1] = torch.nan
    pooled = Fire(nn.Identity())(current, pool=Pool(2, 2))
    assert torch.equal(MultiStep(nn.MaxPool2d(2))(current).isnan(), pooled.isnan())
    assert pooled.isnan().sum() == 1


def test_second_derivatives_need_plain_torch():
    unit, current = Unit(Case(kind="liaf")), torch.randn(2, 3, 16, 4, 4, requires_grad=True)

    def curvature(unit, current):
        (grad,) = torch.autograd.grad(unit(current)[0].square().sum(), current, create_graph=True)
        return torch.autograd.grad(grad.square().sum(), current)[0]

    with pytest.raises(RuntimeError, match="plain_torch"):
        curvature(unit, current)
    with plain_torch():
        actual = curvature(unit, current)
    assert_near(actual, curvature(unit.double(), current.double()), 1e-3)
