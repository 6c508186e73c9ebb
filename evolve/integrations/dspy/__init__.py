"""DSPy programs: evolve one, load its champion, and run it on a population's model."""

from importlib.util import find_spec

if not find_spec("dspy"):
    raise ModuleNotFoundError("DSPy is missing: pip install 'evolve-prompt-engine[dspy]'.", name="dspy")

from evolve.integrations.dspy.engine import lm
from evolve.integrations.dspy.optimiser import Evolve, load

__all__ = ["Evolve", "lm", "load"]
