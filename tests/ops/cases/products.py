import itertools

import graphdiff as tf
from tests.support.derivatives import Case, uniform, uniform_complex

FORMS = {None: lambda m: m, "transpose": lambda m: m.swapaxes(-1, -2), "adjoint": lambda m: m.swapaxes(-1, -2).conj()}


def product(name, a, b, form_a=None, form_b=None, **options):
    """The case in which `a @ b` is computed from inputs that are stored in the given forms."""
    flags = {f"{form}_{side}": True for form, side in [(form_a, "a"), (form_b, "b")] if form}
    stored = FORMS[form_a](a), FORMS[form_b](b)
    return Case(name, lambda a, b: tf.matmul(a, b, **flags), *stored, expect=lambda *_: a @ b, **options)


CASES = [
    product("matmul", uniform((3, 4)), uniform((4, 2)), unknown_batch=True),
    product("batch_broadcasts", uniform((2, 1, 3, 4)), uniform((3, 4, 2)), unknown_batch=True),
    product("batch_shares_a_matrix", uniform((2, 3, 4)), uniform((4, 2))),
    product("batch_shares_an_adjoint", uniform_complex((2, 3, 4)), uniform_complex((4, 2)), None, "adjoint", order=2),
    *(
        product(f"{name}_{a}_{b}", uniform_complex((*batch, 3, 4)), uniform_complex((*batch, 4, 2)), a, b, order=2)
        for (name, batch), (a, b) in itertools.product(
            [("complex", ()), ("complex_batch", (2,))],
            [("transpose", "adjoint"), ("adjoint", None), (None, "transpose")],
        )
    ),
]
