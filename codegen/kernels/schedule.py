"""A whole program as kernels over buffers."""

from dataclasses import dataclass, field
from typing import Any

from codegen.ir import Program
from codegen.kernels.control import Branch, Loop
from codegen.kernels.formulas import Buffer
from codegen.kernels.nests import Contraction, Map, Reduction, Scan, Scatter
from codegen.kernels.rows import RowRegion

Kernel = Map | Reduction | Contraction | Scan | Scatter | RowRegion | Branch | Loop


@dataclass(frozen=True)
class Tuning:
    """What a back end tells the passes about itself. No choice here changes a result beyond the order of a sum."""

    widest_row_product: int = 160
    """A product whose weights are more than this squared is a whole-batch kernel. With 0, every product is."""
    widest_product_of_few_rows: int = 1 << 30
    """Beyond this width, a product joins a region only if its batch has twice as many rows as that."""
    widest_tile: int = 1024
    """A value with more features than this stays outside regions."""
    row_regions_without_products: bool = False
    """Whether work such as a softmax, which only combines each row's features, may be a region."""
    fewest_rows: int = 8
    most_region_steps: int = 200_000
    most_live_bytes: int = 1 << 20
    """A region is refused if its tiles would take more than this for each row, at any one time."""
    merge_row_sums: bool = True
    """Whether all of a weight's gradient is one step. If not, steps aim at few live tiles, and add each term early."""
    most_instructions: int = 128
    """The bound on one body."""
    most_rows_hoisted: int = 511
    """A product with more rows than this in each trip of a loop stays there, even if no trip has to wait for it."""
    most_unrolled_values: int = 0
    """If not 0, only innermost loops have windows, and only if their count times their length is at most this."""
    window_alignment: int = 1
    """In elements. A window's start and step are multiples of it."""


@dataclass(eq=False)
class Schedule:
    """Run `kernels` in order. Then, if every check holds, run `commit`.

    Feeds, results and state match the program's one to one, and hold the same bytes: a complex number is two reals, and
    a float16 is a uint16. Each result is a buffer of its own. A buffer may be filled by several kernels.
    """

    program: Program
    """As it was given, for the types of its feeds and results, and its checks' messages."""
    simplified: Program
    feeds: list[Buffer]
    state: list[Buffer]
    results: list[Buffer]
    kernels: list[Kernel]
    verdicts: Buffer | None
    """If the program has checks, a temporary with one bool for each."""
    commit: list[Map | Scatter]
    """The only kernels that write state, and they write nothing else.

    The maps come first, and may run in any order or all at once. The scatters follow them, in order.
    """
    origins: dict[Kernel, list[Any]] = field(default_factory=dict)
    apart: dict[Kernel, dict[Kernel, str]] = field(default_factory=dict)
    """For people: why each kernel was not fused with each of those whose results it reads."""
    notes: list[str] = field(default_factory=list)
    """For people: which row regions were formed or refused, and what ended each."""
