"""Makes a program cheaper: folds constants, merges equal values, and applies the rules below."""

from dataclasses import replace

from codegen import ir
from codegen.passes.simplify import algebra, broadcasts, constants, joins, sums, views
from codegen.passes.simplify.engine import Rewriter
from codegen.passes.simplify.factoring import factored_sums
from codegen.passes.simplify.masking import masked_parts
from codegen.passes.simplify.matching import uniform_number
from codegen.passes.simplify.narrowing import narrowed_slices
from codegen.passes.simplify.substitution import count_users, substitute
from codegen.passes.simplify.sweeps import merged_sweeps

RULES = (
    constants.remove_empty,
    constants.find_repeats,
    constants.reshape_constant,
    # Before folding, which would otherwise write out what repeats.
    broadcasts.merge_broadcasts,
    broadcasts.broadcast_after_elementwise,
    broadcasts.broadcast_after_concat,
    broadcasts.broadcast_after_reshape,
    broadcasts.broadcast_after_transpose,
    broadcasts.broadcast_after_slice,
    broadcasts.broadcast_after_pad,
    broadcasts.broadcast_after_windows,
    broadcasts.broadcast_after_scan,
    broadcasts.broadcast_after_gather,
    sums.reduce_before_broadcast,
    sums.broadcast_after_product,
    constants.fold,
    views.merge_reshapes,
    views.merge_transposes,
    views.transpose_as_reshape,
    views.merge_pads,
    views.pad_zeros,
    views.merge_slices,
    views.slice_before_transpose,
    views.slice_before_reshape,
    views.slice_before_pad,
    views.gather_as_slice,
    joins.merge_concats,
    joins.concat_as_pad,
    joins.rejoin_slices,
    joins.slice_before_concat,
    joins.add_pads_by_piece,
    sums.reduce_one_element,
    sums.scan_one_element,
    sums.reduce_before_reshape,
    sums.reduce_before_transpose,
    sums.negate_after_sum,
    sums.negate_after_product,
    sums.shallow_product_as_multiply,
    sums.sum_before_product,
    sums.batch_as_rows,
    sums.small_products_as_sums,
    algebra.multiply_by_unit,
    algebra.divide_by_power_of_two,
    algebra.drop_zero_term,
    algebra.cancel_inversions,
    algebra.absorb_negated_term,
    algebra.negate_last,
    algebra.drop_sign_of_even_function,
    algebra.power_by_multiplying,
    algebra.decide_select,
    algebra.combine_with_itself,
    algebra.decide_logic,
    algebra.merge_casts,
    algebra.merge_bitcasts,
    views.reshape_after_elementwise,
    views.transpose_after_elementwise,
)
MOST_ROUNDS = 4
"""Of the steps that look at a value's users. Each round can leave a value with one user for the next."""


def simplify(program: ir.Program) -> ir.Program:
    """An equal program with the same feeds and state, less the checks that cannot fail and writes that change nothing.

    An empty value remains only as a result, and is then a constant.
    """
    rewriter = Rewriter(RULES)
    program = program.map_roots(rewriter)
    values = ir.topological_order(program.roots)

    def apply(replacements: dict[ir.Value, ir.Value]) -> bool:
        nonlocal program, values
        if replacements:
            program = substitute(program, replacements, rewriter)
            values = ir.topological_order(program.roots)
        return bool(replacements)

    apply(masked_parts(values))
    apply(merged_sweeps(values, program.roots))
    for _ in range(MOST_ROUNDS):
        users = count_users(values, program.roots)
        if not apply(narrowed_slices(values, users) | factored_sums(values, users)):
            break
    checks: dict[ir.Value, ir.Check] = {}
    for check in program.checks:
        if not uniform_number(check.holds):
            checks.setdefault(check.holds, check)
    writes = {variable: value for variable, value in program.writes.items() if value is not variable and value.size}
    return replace(program, checks=tuple(checks.values()), writes=writes)
