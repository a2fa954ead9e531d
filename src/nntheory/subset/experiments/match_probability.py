"""The chapter `subset/match_probability`: trials decided exactly, and two solvers compared."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import flint
import numpy as np

from nntheory.core.progress import track
from nntheory.core.statistics import Estimate, proportion_interval
from nntheory.subset._certify import certify
from nntheory.subset._fields import RATIONALS, Array, SingularError
from nntheory.subset._masks import spread_mask
from nntheory.subset._networks import LinearRNN
from nntheory.subset._probability import match_probability
from nntheory.subset._trials import TOLERANCE, Trial, draw, mismatch
from nntheory.subset.experiments.shared import SpreadTrials, spread_trials


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Return first − second, with an interval that holds whenever both of theirs do."""
    return Estimate(first.value - second.value, first.low - second.high, first.high - second.low)


def mean_gain(pairs: Sequence[tuple[Array, Array]]) -> Estimate:
    """Return the mean, over pairs of samples, of the first's share of events minus the second's.

    The 95% interval is Agresti and Caffo's: the normal one, after adding an event and a non-event
    to each sample. A sample may be empty.
    """
    sizes = np.array([[len(sample) for sample in pair] for pair in pairs]) + 2
    shares = (np.array([[sample.sum() for sample in pair] for pair in pairs]) + 1) / sizes
    gain = float((shares[:, 0] - shares[:, 1]).mean())
    margin = 1.959964 * float(np.sqrt((shares * (1 - shares) / sizes).sum())) / len(pairs)
    return Estimate(gain, gain - margin, gain + margin)


def always_match(problems: SpreadTrials, seed: int) -> bool:
    """Whether `certify` proves, for the mask of every trial, that it matches with probability 1."""
    masks = track(problems.masks, "certificate")
    return all(certify(problems.task, mask, seed=seed).verdict == "one" for mask in masks)


def is_left_open(task: LinearRNN, mask: Array) -> bool:
    """Whether a mask keeps the caps of Theorem 3.4, and is not whole rows or whole columns.

    >>> is_left_open(LinearRNN(2, 1, 1, 2, 2), np.eye(2, dtype=bool))
    True
    """
    lines = [(mask.sum(axis=1), task.T * task.b), (mask.sum(axis=0), task.T * task.d)]
    return all(counts.max() <= cap and counts[counts > 0].min() < cap for counts, cap in lines)


def open_trials(task: LinearRNN, rows: int, *, trials: int, seed: int) -> SpreadTrials:
    """As `spread_trials` with two starts, but keeping only the masks that are left open."""
    for_batch, for_masks, for_starts = np.random.default_rng(seed).spawn(3)
    budget = task.d * task.m
    drawn = (spread_mask(task.shape, budget, rows, seed=for_masks) for _ in range(100 * trials))
    masks = list(islice((mask for mask in drawn if is_left_open(task, mask)), trials))
    if len(masks) < trials:
        raise ValueError(
            f"few or no masks over {rows} rows are left open by the theorems; use more rows"
        )
    starts = for_starts.normal(0, task.n**-0.5, (2, trials, budget))
    return SpreadTrials(task, draw(task, trials, seed=for_batch), np.stack(masks), starts)


def count_solutions(problems: SpreadTrials) -> tuple[Array, Array]:
    """Return each trial's number of real solutions, and of complex ones with the real included.

    For T = 2, bd = 2 and m = Tb, the four free weights must reproduce the teacher's DWB and DW²B.
    The first leaves a plane, and the second is two conics in it. The first two starts give the
    plane random coordinates (x, y), so that almost surely each root of the conics' resultant in y
    belongs to one solution. All is done in rationals, and the roots are isolated rigorously.
    """
    task = problems.task
    if not isinstance(task, LinearRNN) or (task.T, task.b * task.d, task.d * task.m) != (2, 2, 4):
        raise ValueError(f"two conics decide only T = 2, bd = 2 and m = Tb, not {task}")
    masks = enumerate(track(problems.masks, "resultant"))
    roots = [_roots(problems.batch[k], mask, problems.starts[:2, k]) for k, mask in masks]
    real = [sum(root.imag.is_zero() for root in found) for found in roots]
    return np.array(real), np.array([len(found) for found in roots])


def count_open(task: LinearRNN, rows: int, trials: int, seed: int) -> tuple[Array, Array]:
    """Return `count_solutions` for masks over `rows` rows that the theorems leave open."""
    return count_solutions(open_trials(task, rows, trials=trials, seed=seed))


def _roots(trial: Trial, mask: Array, axes: Array) -> list[flint.acb]:
    """Return the x of every complex solution of one trial."""
    W, B, D = (RATIONALS.array(trial.student[name]) for name in "WBD")
    teacher = trial.teacher["D"] @ trial.teacher["W"]
    wanted = [teacher @ trial.teacher["B"], teacher @ trial.teacher["W"] @ trial.teacher["B"]]
    first, second = RATIONALS.array(np.reshape(wanted, (2, 2)))
    slopes = [np.outer(D[:, i], B[j]).ravel() for i, j in np.argwhere(mask)]
    sides = RATIONALS.array(np.eye(4)[:, 1:])  # columns for the constant term, for x and for y
    sides[:2, 0] = first - (D @ W @ B).ravel()
    try:
        plane = RATIONALS.solve(np.vstack([np.transpose(slopes), RATIONALS.array(axes)]), sides)
    except SingularError:
        return []
    x, y = flint.fmpq_mpoly_ctx.get(("x", "y")).gens()
    for (i, j), (constant, along_x, along_y) in zip(np.argwhere(mask), plane, strict=True):
        W[i, j] += constant + along_x * x + along_y * y
    one, other = ((D @ W) @ (W @ B)).ravel() - second
    terms = one.resultant(other, "y").to_dict()
    resultant = flint.fmpq_poly([terms.get((power, 0), 0) for power in range(5)])
    # flint's stub omits the multiplicity that comes with each root.
    return [root for root, _ in resultant.complex_roots()]  # type: ignore[misc, has-type]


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


def solve_both(
    task: LinearRNN, rows: int, trials: int, starts: tuple[int, int], seed: int
) -> tuple[Array, Array]:
    """Return `fsolve_starts` and `newton_starts` for the same trials, each allowed its `starts`."""
    problems = spread_trials(task, rows, trials=trials, starts=max(starts), seed=seed)
    first, second = (replace(problems, starts=problems.starts[:count]) for count in starts)
    return fsolve_starts(first, analytic=True), newton_starts(second)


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
