import pytest
import torch
from flint import arb

from nntheory import lifting

LOSSES = [lifting.PowerLoss(), lifting.PowerLoss(6), lifting.KLLoss(), lifting.KLLoss(logits=True)]


@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("target", [0.1, 0.9])
def test_balls_agree_with_autograd_and_target_inverts_slope(loss, target):
    p = torch.tensor([0.3], dtype=torch.float64, requires_grad=True)
    value = loss(p, torch.tensor([target], dtype=torch.float64))
    value.backward()
    slope = loss.slope(arb(0.3), arb(target))
    assert float(loss.value(arb(0.3), arb(target))) == pytest.approx(value.item(), rel=1e-12)
    assert float(slope) == pytest.approx(p.grad.item(), rel=1e-12)
    assert loss.target(arb(0.3), slope).contains(arb(target))


def test_kl_is_the_cross_entropy_less_the_entropy():
    p, q = torch.tensor([0.2, 0.7]), torch.tensor([0.5, 0.6])
    entropy = torch.nn.BCELoss(reduction="sum")
    torch.testing.assert_close(lifting.KLLoss()(p, q), entropy(p, q) - entropy(q, q))


def test_bad_losses_and_labels_are_refused():
    with pytest.raises(ValueError, match="even"):
        lifting.PowerLoss(3)
    with pytest.raises(ValueError, match="between 0 and 1"):
        lifting.KLLoss()(torch.tensor([0.5]), torch.tensor([-1.0]))
