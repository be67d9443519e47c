"""The errors that commands report as one line, without a traceback."""


class InputError(ValueError):
    """A fault in a file, folder or option that the user gave."""


class Stopped(Exception):
    """A signal asked the job to stop. The arguments are its number, and what became of the work."""


def reason(error: BaseException) -> str:
    """The first line of a library's message, to quote inside ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
