"""Failures that a user can act on. Each message names the cause and the fix."""


class PromptshearError(Exception):
    """Base of every failure that is shown without a traceback."""


class UsageError(PromptshearError, ValueError):
    """The request or its files are wrong."""


class ContextOverflowError(UsageError):
    """A prompt and row do not fit in the model's context."""


class RunStoppedError(PromptshearError):
    """Something outside the request failed. What was stored is kept, and the run can resume."""
