"""The built-in tuner: ctypes and numpy over the libraries that the engine loads, in a child process.

`supervisor` is all that runs in the caller's process. It starts `worker`, and hears from it by `protocol`.
The worker lays out each case (`problem`) and finds its best kernel (`search`), which wins the `race` by
its `timing` and passes the `gates`. `hip`, `hipblaslt` and `rocblas` bind the vendor's libraries
with the help of `native`.
"""

from strata_setup.tuner.builtin.supervisor import measure

__all__ = ["measure"]
