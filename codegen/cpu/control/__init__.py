"""Loops and branches, as tasks that jump."""

from codegen.cpu.control.jumps import emit_control
