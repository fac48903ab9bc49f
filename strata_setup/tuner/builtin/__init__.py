"""The built-in tuner drives the libraries that the engine loads, through ctypes and numpy in a child process.

In the caller's process:

    supervisor   keeps the results and the budget, and replaces a worker that crashes or hangs
    protocol     the messages between the two processes

In the child:

    worker       runs the first pass over all cases, and then the wide search
    search       finds the result of one case
    operands     lays the case out in device memory
    ranking      finds its fastest candidate, with the times that `timing` takes
    gates        checks that this candidate is correct

`hip`, `hipblaslt` and `rocblas` bind the vendor's libraries.
"""

from strata_setup.tuner.builtin.supervisor import measure

__all__ = ["measure"]
