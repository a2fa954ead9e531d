import pytest
import torch
from torch import nn
from torch.nn import functional as F

from nntheory.core.networks import mlp
from nntheory.embedding import grow


def problem(activation, inputs, outputs=1, **options):
    model = mlp([inputs, 2, outputs], activation, seed=0, **options)
    model[0].weight.data *= 3
    x = torch.randn(60, inputs).double()
    y = (2 * x @ torch.randn(inputs, outputs).double()).sin()
    return model, x, (model(x) - y).detach(), lambda m: (m(x) - y).square().sum()


def gains(values, errors):
    return (values.T @ errors).square().sum(1) / values.square().sum(0)


@pytest.mark.parametrize("activation", ["tanh", "gelu", "silu", "relu"])
def test_the_chosen_unit_is_as_steep_as_the_best_on_a_fine_grid(activation):
    model, x, errors, objective = problem(activation, 2, 3, bias=False)
    wide = grow(model, "0", 1, example_input=x[:1], objective=objective).model
    angles, radius = torch.linspace(0, 2 * torch.pi, 2000).double(), model[0].weight.norm() / 2**0.5
    best = gains(model[1](x @ (radius * torch.stack([angles.cos(), angles.sin()]))), errors).max()
    assert gains(wide[:2](x), errors)[2] > 0.99 * best
    torch.testing.assert_close(wide[0].weight[2].norm(), radius)


@pytest.mark.parametrize("activation", ["tanh", "gelu", "relu"])
def test_chosen_units_differ_and_together_gain_more_than_random_ones(activation):
    model, x, errors, objective = problem(activation, 8)

    def new_values(**options):
        return grow(model, "0", 4, example_input=x, **options).model[:2](x)[:, 2:].detach()

    def joint_gain(values):
        return (values @ torch.linalg.lstsq(values, errors).solution).square().sum()

    chosen = new_values(objective=objective)
    assert (F.normalize(chosen.T) @ F.normalize(chosen.T).T).triu(1).abs().max() < 0.9
    assert joint_gain(chosen) > 1.5 * max(joint_gain(new_values(seed=s)) for s in range(3))


def test_a_unit_does_not_repeat_another_even_if_it_alone_would_fit():
    model, x = mlp([4, 1, 1], "tanh", seed=0, bias=False), torch.randn(50, 4).double()
    model[0].weight.data *= 5
    y = (model(x) + (x[:, :1] * model[0].weight.norm()).tanh()).detach()
    wide = grow(model, "0", 3, example_input=x, objective=lambda m: F.mse_loss(m(x), y)).model
    rows = F.normalize(wide[0].weight[1:])
    assert rows[:, 0].abs().max() > 0.95 and (rows @ rows.T).triu(1).abs().max() < 0.99


@pytest.mark.parametrize("functional", [False, True])
def test_an_objective_may_differentiate_the_model_by_its_input(functional):
    if functional and not hasattr(torch.func, "debug_unwrap"):
        pytest.skip("torch 2.6 cannot look inside vmap")
    model, x = mlp([2, 2, 1], "tanh", seed=0, bias=False), torch.randn(40, 2).double()
    model[2].weight.data.zero_()
    force = (x @ x.new_tensor([1.0, -2.0])).cos()[:, None] * x.new_tensor([1.0, -2.0])

    def slope(m):
        if functional:
            return torch.func.vmap(torch.func.grad(lambda point: m(point)[0]))(x)
        points = x.clone().requires_grad_()
        return torch.autograd.grad(m(points).sum(), points, create_graph=True)[0]

    def steepness(w):
        s = (x @ w).tanh()
        return ((1 - s**2) * (force @ w)).sum(0) ** 2 / s.square().sum(0)

    options = {"example_input": x, "objective": lambda m: F.mse_loss(slope(m), force)}
    chosen = grow(model, "0", 1, **options).model[0].weight[2:].T
    angles = torch.linspace(0, torch.pi, 1000).double()
    grid = chosen.norm() * torch.stack([angles.cos(), angles.sin()])
    assert steepness(chosen) > 0.99 * steepness(grid).max()


def test_the_scale_of_the_objective_and_a_penalty_do_not_move_the_choice():
    model, x, _, loss = problem("gelu", 5)

    def penalised(m):
        return 1e-20 * (loss(m) + sum(p.abs().sum() for p in m.parameters()))

    first, second = (grow(model, "0", 2, example_input=x, objective=f) for f in (loss, penalised))
    torch.testing.assert_close(first.model[0].weight, second.model[0].weight, atol=1e-6, rtol=0)


def test_a_transformer_layer_with_attention_after_it():
    layer = nn.TransformerEncoderLayer(4, 2, 6, activation="gelu", batch_first=True)
    model, x, y = nn.TransformerEncoder(layer, 2).eval(), torch.randn(4, 5, 4), torch.randn(4, 5, 4)

    def slope(**options):
        wide = grow(model, "layers.0.linear1", 2, example_input=x, **options).model
        reader, seen = wide.layers[0].linear2, []
        reader.register_forward_pre_hook(lambda _, args: seen.append(args[0]))
        F.mse_loss(wide(x), y).backward()
        return (reader.weight.grad.norm(dim=0) / seen[0].flatten(0, 1).norm(dim=0))[6:].norm()

    assert slope(objective=lambda m: F.mse_loss(m(x), y)) > max(slope(seed=s) for s in range(3))


def test_a_perfect_fit_gets_random_units_and_a_warning():
    model, x = mlp([2, 2, 1], "tanh", seed=0), torch.randn(5, 2).double()
    with pytest.warns(UserWarning, match="falls along none"):
        flat = grow(model, "0", 2, example_input=x, objective=lambda m: 0 * m(x).sum())
    assert torch.equal(flat.model[0].weight, grow(model, "0", 2, example_input=x).model[0].weight)
