"""The error for ops that an export cannot carry."""

from collections import defaultdict
from collections.abc import Iterable

from graphdiff.graph import Operation


def refusal(headline: str, faults: Iterable[tuple[str, str, str]]) -> ValueError:
    """`faults` are op types, reasons and places. Each type and reason gets a line, with the first of its places."""
    places = defaultdict(list)
    for op_type, reason, place in faults:
        places[op_type, reason].append(place)
    lines = [
        f"{op_type}: {reason}. {first}{f' (and {len(others):,} more)' if others else ''}"
        for (op_type, reason), (first, *others) in sorted(places.items())
    ]
    return ValueError("\n  ".join([headline, *lines]))


def refuse_ops(headline: str, reasons: dict[Operation, str]) -> None:
    """Raise an error that lists the ops, if there are any."""
    if reasons:
        raise refusal(headline, ((op.type, why, f"'{op.name}' at {op.source}") for op, why in reasons.items()))
