"""Row regions. A tile is stored `[feature][row]`, so vectors run along rows and weights are broadcast."""

from codegen.cpu.rows.emit import emit_region, tuning
