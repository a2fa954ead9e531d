import pytest
import torch


@pytest.fixture(scope="session")
def autograd_jacobian():
    """The Jacobian of any module, parameters × (samples · outputs), row by row from autograd."""

    def jacobian(model, x):
        parameters = list(model.parameters())
        columns = [
            torch.cat(
                [g.flatten() for g in torch.autograd.grad(out, parameters, retain_graph=True)]
            )
            for out in model(x).flatten()
        ]
        return torch.stack(columns, dim=1)

    return jacobian
