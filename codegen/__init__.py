"""A tensor compiler: primitive IR in, native code for the CPU or an NVIDIA GPU out. Internal to graphdiff."""
