"""Matrix products and convolutions. A convolution's windows are unfolded a few rows at a time, as they are packed."""

from codegen.cpu.products.emit import emit_contraction
