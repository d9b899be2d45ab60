"""The errors that are raised on purpose. The commands cut these, and no others, to one line."""


class InputError(ValueError):
    """A refusal. Its message names the value, the cause and the way out."""


class TheoremViolated(RuntimeError):
    """The slack was negative. The theorem is proved, so this means a bug in oracle_sim."""
