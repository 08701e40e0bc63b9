"""Functions that a model can call, and the reading of their arguments."""
