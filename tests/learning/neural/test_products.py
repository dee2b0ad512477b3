"""The compiled first layer, against torch's own product in double precision."""

import pytest
import torch

from learning.neural.products import weighted_sums


def operands(units, entities, width):
    random = torch.Generator().manual_seed(0)
    inputs = torch.randint(-5120, 5121, (3, entities, width), dtype=torch.int16, generator=random)
    return torch.randn((3, units, width), generator=random) / 1024, inputs


@pytest.mark.parametrize("sizes", [(1, 1, 1), (3, 5, 7), (16, 40, 512), (18, 9, 131)])
def test_sums_and_gradients_equal_torchs(sizes):
    weight, inputs = operands(*sizes)
    ours, theirs = weight.clone().requires_grad_(), weight.double().requires_grad_()
    found, expected = weighted_sums(ours, inputs), theirs @ inputs.double().mT
    torch.testing.assert_close(found.double(), expected, rtol=1e-5, atol=1e-4)
    # The path of other devices.
    torch.testing.assert_close(weighted_sums(theirs, inputs), expected)
    for sums in found, expected:
        (sums.relu().square().sum() / 1e6).backward()
    torch.testing.assert_close(ours.grad.double(), theirs.grad, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("width", [7, 131, 512])
def test_an_entity_has_the_same_bits_alone_as_in_a_batch(width):
    weight, inputs = operands(18, 9, width)
    alone = [weighted_sums(weight[1:2].clone(), inputs[1:2, [at]]) for at in range(9)]
    assert torch.equal(torch.cat(alone, 2), weighted_sums(weight, inputs)[1:2])
