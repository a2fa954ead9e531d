import torch
from hypothesis import given
from hypothesis import strategies as st

from nntheory.core.seeds import derive, seeded, torch_generator


@given(st.integers(0, 10**9))
def test_neighbouring_seeds_and_labels_share_no_stream(seed):
    labels = [(), (0,), (1,), (0, 0), (0, 1), (1, 0), ("a",), ("a", 0), ("b", 0)]
    derived = [derive(seed + step, *label) for step in range(3) for label in labels]
    assert (
        len({torch.rand((), generator=torch_generator(s), dtype=float).item() for s in derived})
        == 27
    )


def test_a_seeded_block_repeats_and_leaves_the_global_state_alone():
    before = torch.get_rng_state()
    with seeded(5):
        drawn = torch.rand(3)
    assert drawn.equal(torch.rand(3, generator=torch_generator(5)))
    assert torch.get_rng_state().equal(before)
