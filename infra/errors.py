"""Failures that people see as a plain message, never as a traceback."""


class KubespokeError(Exception):
    """What was examined or done is not well. The message names the cause and the fix."""

    exit_code = 1


class BadInputError(KubespokeError):
    """A file or an argument is wrong."""

    exit_code = 2
