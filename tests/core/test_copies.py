import io
import warnings
from functools import partial

import pytest
import torch
from torch import nn

from nntheory.core.copies import copy_model


def test_what_a_hook_holds_besides_the_model_is_shared_and_stays_live():
    model, log = nn.Linear(1, 1), []
    script = {"model": model, "log": log, "step": 0, "__name__": "__main__"}
    model.register_forward_hook(eval("lambda *_: log.append((step, model))", script))
    twin = copy_model(copy_model(model))
    script["step"] = 7
    twin(torch.ones(1))
    assert log == [(7, twin)] and script["model"] is model


def test_every_kind_of_callable_leads_to_the_copy():
    model = nn.Linear(2, 2)
    parameters = list(model.parameters())
    model.routes = {
        "method of a tensor": model.weight.sum,
        "partial": partial(torch.sum, model.weight),
        "default": lambda *, weight=model.weight: weight.sum(),
        "list": lambda: parameters[0].sum(),
        "lambda in a lambda": (lambda inner: lambda: inner())(lambda: model.weight.sum()),
    }
    twin = copy_model(model, {model.weight: torch.ones(2, 2)})
    assert {name: route().item() for name, route in twin.routes.items()} == dict.fromkeys(
        model.routes, 4
    )


def test_parameters_that_share_memory_do_so_in_the_copy():
    model = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 2))
    model[1].weight = nn.Parameter(model[0].weight.T)
    twin = copy_model(model)
    twin[0].weight.data.fill_(5)
    assert (twin[1].weight == 5).all() and not (model[1].weight == 5).any()


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_a_torchscript_layer_trains_in_the_copy_alone():
    with warnings.catch_warnings(action="ignore"):
        model = nn.Sequential(torch.jit.script(nn.Linear(1, 1)))
    twin = copy_model(model)
    twin(torch.ones(1)).backward()
    assert twin[0].weight.grad == 1 and model[0].weight.grad is None


def test_an_attribute_that_cannot_be_copied_is_named():
    model = nn.Sequential(nn.Linear(1, 1))
    model.file, model[0].names = io.StringIO(), {}.keys()
    with pytest.raises(ValueError, match=r"attribute '0\.names'"):
        copy_model(model)


@pytest.mark.parametrize(
    ("model", "message"),
    [(print, "Module"), (nn.LazyLinear(1), "lazy"), (nn.Linear(1, 1, device="meta"), "meta")],
)
def test_what_is_not_a_model_with_values_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        copy_model(model)
