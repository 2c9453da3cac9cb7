"""Matrix products and convolutions. A convolution's windows are read in place or packed a few rows at a time."""

from codegen.cpu.products.emit import emit_contraction
