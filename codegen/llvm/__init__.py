"""LLVM IR as text, and the elementwise functions in it: what the CPU and PTX back ends share."""
