"""The built-in tuner: ctypes and numpy over the libraries that the engine loads, in a child process.

In the caller's process:

    supervisor   keeps the results and the budget, and replaces a worker that dies
    shift        starts one worker, and hears from it by `protocol`

In the child:

    worker       the first pass, and then the wide search in the order of `schedule`
    search       one case: it is laid out as a `problem`, and its kernels run on a `track`
    screen       a first time for each kernel that its `forecast` does not rule out
    race         the fastest of those, by `timing`
    gates        is that one correct? They compare it with the `reference`

`hip`, `hipblaslt` and `rocblas` bind the vendor's libraries, with the help of `native`.
"""

from strata_setup.tuner.builtin.supervisor import measure

__all__ = ["measure"]
