"""The environment variables with which a worker starts, and a reproducer too."""

from .adapters import VARIABLES

MEMORY_PATTERN = {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
"""With these, fresh memory holds a pattern, so that a result that was never written is wrong on every run."""
WORKER_VARIABLES = {
    **VARIABLES,
    **MEMORY_PATTERN,
    "PYTHONHASHSEED": "0",
    "PYTHONIOENCODING": "utf-8:backslashreplace",
    "PYTHONDONTWRITEBYTECODE": "1",  # The environment may be the user's.
    "PYTHONWARNINGS": "ignore",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
