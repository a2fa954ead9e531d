from fractions import Fraction

import numpy as np
import pytest
import sympy

from nntheory.subset._fields import FLOATS, RATIONALS, Residues, SingularError, jacobian


def test_residue_products_equal_python_integers_at_the_largest_size():
    field = Residues(2**31 - 1)
    a = np.random.default_rng(0).integers(field.prime - 9, field.prime, size=(2, 2**14))
    expected = a.astype(object) @ a.T.astype(object) % field.prime
    assert field.dot(a, a.T).tolist() == expected.tolist()


def test_random_primes_are_primes_of_31_bits():
    primes = {Residues.random(np.random.default_rng(seed)).prime for seed in range(5)}
    assert len(primes) == 5
    assert all(sympy.isprime(prime) and prime.bit_length() == 31 for prime in primes)


def test_rationals_read_floats_exactly():
    values = RATIONALS.fractions(RATIONALS.array([0.1, 3, Fraction(1, 3)]))
    assert values.tolist() == [Fraction(0.1), 3, Fraction(1, 3)]


def test_dependent_and_inconsistent_equations_are_told_apart():
    a, b = RATIONALS.array([[1, 2], [2, 4]]), RATIONALS.array([[1], [2]])
    assert (a @ RATIONALS.solve(a, b, independent=False) == b).all()
    with pytest.raises(SingularError, match="rank 1"):
        RATIONALS.solve(a, b)
    with pytest.raises(SingularError):
        RATIONALS.solve(a, RATIONALS.array([[1], [3]]), independent=False)


def test_jacobian_is_columns_of_a_sum_of_kronecker_products():
    generator = np.random.default_rng(0)
    left, right = generator.normal(size=(2, 3, 4)), generator.normal(size=(2, 5, 2))
    whole = sum(np.kron(a, b.T) for a, b in zip(left, right, strict=True))
    positions = np.array([0, 7, 19])
    found = jacobian(left, right, *np.divmod(positions, 5), FLOATS)
    np.testing.assert_allclose(found, whole[:, positions])
