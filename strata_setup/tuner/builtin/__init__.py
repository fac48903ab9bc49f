"""The built-in tuner drives the libraries that the engine loads, through ctypes and numpy in a child process.

In the caller's process:

    supervisor   keeps the results and the budget, and replaces a worker that crashes or hangs
    protocol     the messages between the two processes

In the child:

    worker       runs the first pass over all cases, and then the wide search
    schedule     says which cases the wide search takes, and how far
    search       finds the result of one case
    operands     lays the case out in device memory
    prefilter    gives the likely candidates a rough time, which `timing` takes and `history` keeps
    forecast     says from those times which candidate is likely
    ranking      finds the fastest among them
    gates        checks that this candidate is correct

`hip`, `hipblaslt` and `rocblas` bind the vendor's libraries.
"""

from strata_setup.tuner.builtin.supervisor import measure

__all__ = ["measure"]
