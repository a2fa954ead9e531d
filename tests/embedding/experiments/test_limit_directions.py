import numpy as np
import pytest

from nntheory.embedding import certify_kkt
from nntheory.embedding.experiments import limit_directions, mnist
from nntheory.embedding.twins import log_exponential_loss


@pytest.mark.parametrize("sign", [1, -1])
def test_the_best_direction_is_a_kkt_point(sign):
    setting = limit_directions.one_neuron(0, slope=0.25, learning_rate=0.1)
    best = limit_directions.best_direction(setting.x, setting.y, slope=0.25, sign=sign)
    (model,) = limit_directions.models_along(setting.model, best[None])
    assert certify_kkt(model, setting.x, setting.y, rescale=True).residual < 1e-10
    assert np.sign(best[-1]) == sign


def test_no_direction_separates_four_clouds_but_several_neurons_do():
    setting = limit_directions.four_clouds(0, width=8, slope=0.25, learning_rate=0.1)
    assert np.isnan(limit_directions.best_direction(setting.x, setting.y, slope=0.25, sign=1)).all()
    run = setting.train(setting.split([1]), 2000, loss=log_exponential_loss, normalise=True)
    assert limit_directions.normalised_margin(run.narrow, setting.x, setting.y) > 0
    assert mnist.correct(run.narrow, setting.x, setting.y) == len(setting.y)
