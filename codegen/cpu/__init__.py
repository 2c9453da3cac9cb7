"""The CPU back end: kernels become native tasks, which one call runs on a pool of threads."""
