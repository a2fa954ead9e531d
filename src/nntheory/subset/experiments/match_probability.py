"""The chapter `subset/match_probability`: two solvers on the same trials, masks and starts."""

from collections import Counter

import numpy as np

from nntheory.core.progress import track
from nntheory.core.statistics import Estimate, proportion_interval
from nntheory.subset._certify import certify
from nntheory.subset._fields import Array
from nntheory.subset._networks import LinearRNN
from nntheory.subset._probability import match_probability
from nntheory.subset._trials import TOLERANCE, Trial, mismatch
from nntheory.subset.experiments.shared import SpreadTrials


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Return first − second, with an interval that holds whenever both of theirs do."""
    return Estimate(first.value - second.value, first.low - second.high, first.high - second.low)


def always_match(problems: SpreadTrials, seed: int) -> bool:
    """Whether `certify` proves, for the mask of every trial, that it matches with probability 1."""
    masks = track(problems.masks, "certificate")
    return all(certify(problems.task, mask, seed=seed).verdict == "one" for mask in masks)


def newton_starts(problems: SpreadTrials) -> Array:
    """Return for each trial the number of the start from which capped Newton matched, or 0."""
    from nntheory.subset._newton import newton

    return newton(problems.task, problems.batch, problems.positions, problems.starts)[1]


class _Equations:
    """One recurrent trial as SciPy wants it, with what does not change computed once."""

    def __init__(self, trial: Trial, mask: Array) -> None:
        self.W, self.D, self.target = trial.student["W"].copy(), trial.student["D"], trial.target
        self.drives = list(trial.student["B"] @ trial.inputs)[::-1]
        self.rows, self.columns = np.nonzero(mask)

    def _states(self, free: Array) -> list[Array]:
        """Put the free weights into W, and return the hidden states from the last step back."""
        self.W[self.rows, self.columns] = free
        states = [self.drives[0]]
        for drive in self.drives[1:]:
            states.append(drive + self.W @ states[-1])
        return states

    def residual(self, free: Array) -> Array:
        """Return the output minus the target, as a vector."""
        last = self._states(free)[-1]
        return (self.D @ (self.W @ last) - self.target).ravel()

    def jacobian(self, free: Array) -> Array:
        """Return the derivative of `residual` in the free weights."""
        right, left = np.array(self._states(free)[::-1]), [self.D]
        for _ in self.drives[1:]:
            left.append(left[-1] @ self.W)
        blocks = np.einsum("tar,trj->ajr", np.array(left)[..., self.rows], right[:, self.columns])
        return blocks.reshape(-1, len(free))


def fsolve_starts(problems: SpreadTrials, *, analytic: bool = False) -> Array:
    """As `newton_starts`, by SciPy's `fsolve`; `analytic` hands it the Jacobian."""
    from scipy.optimize import fsolve

    solved_at = np.zeros(len(problems.masks), dtype=int)
    for k, mask in enumerate(track(problems.masks, "fsolve's trial")):
        trial = problems.batch[k]
        equations = _Equations(trial, mask)
        derivative = equations.jacobian if analytic else None
        for number, start in enumerate(problems.starts[:, k], start=1):
            # The default xtol stops too early for our tolerance, which would be unfair to fsolve.
            root = fsolve(equations.residual, start, (), derivative, full_output=True, xtol=1e-12)
            equations.W[mask] = root[0]
            if mismatch(problems.task, trial, equations.W) <= TOLERANCE:
                solved_at[k] = number
                break
    return solved_at


def random_pair_probability(n: int, trials: int, seed: int) -> Estimate:
    """Return the match probability of shape (n, 1, 1, 2, 2) with two random free weights.

    Renaming hidden units changes nothing, so masks are pooled by which of their indices coincide.
    """
    generator, task = np.random.default_rng(seed), LinearRNN(n, 1, 1, 2, 2)
    first = generator.integers(n * n, size=trials)
    second = (first + generator.integers(1, n * n, size=trials)) % (n * n)
    kinds: Counter[tuple[int, ...]] = Counter()
    for indices in np.column_stack([*np.divmod(first, n), *np.divmod(second, n)]).tolist():
        names = list(dict.fromkeys(indices))
        kinds[tuple(map(names.index, indices))] += 1
    matches = 0
    for (i, j, k, ell), count in kinds.items():
        mask = np.zeros(task.shape, dtype=bool)
        mask[i, j] = mask[k, ell] = True
        result = match_probability(task, mask, trials=count, seed=int(generator.integers(2**62)))
        matches += result.matches
    return proportion_interval(matches, trials)
