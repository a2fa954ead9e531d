import os

# Tests run side by side, one thread each. This has to precede the first import of torch.
os.environ.setdefault("OMP_NUM_THREADS", "1")

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

pytest_plugins = ["nntheory.runner.nbval_plugin"]
