"""A GPU simulated on the host, for tests. It runs the LLVM text that becomes PTX, with real grids and barriers."""

from codegen.ptx.simulator.device import SimulatedDevice

__all__ = ["SimulatedDevice"]
