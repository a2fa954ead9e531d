"""Another path to `kgi.experiments.gpt`."""

from nntheory.kgi.experiments.gpt import LanguageModel, load_text

__all__ = ["LanguageModel", "load_text"]
