"""A child inherits the signals that we ignore: SIGINT in a background job, and SIGHUP under nohup."""

import signal


def starting_with(number, action=signal.SIG_DFL):
    """A `preexec_fn` that settles what the signal does, however the tests were started."""
    return lambda: signal.signal(number, action)
