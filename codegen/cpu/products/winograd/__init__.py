"""Convolutions of stride 1 in fewer multiplications, by Winograd's minimal filtering.

A tile of the image and the filter are each transformed to a few points. One matrix product over the channels at each
point, transformed back, gives a whole tile of outputs. Tiles are transformed a strip at a time, in a thread's scratch.
"""

from codegen.cpu.products.winograd.emit import emit_tiling
from codegen.cpu.products.winograd.tilings import Tiling, possible_tilings
