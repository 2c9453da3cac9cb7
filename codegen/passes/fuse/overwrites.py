"""Lets a scatter, a loop or a branch work in the memory of the array that it starts from, in place of a copy."""

from collections.abc import Collection, Sequence

from codegen.passes.fuse.nests import Buffers
from codegen.passes.fuse.nodes import Nested, Node, Point, Scattered, Source, Store, Total, in_order, read, users_of


def work_in_place(roots: Sequence[Node], last: Collection[Node], writable: Collection[Node], buffers: Buffers) -> None:
    """The array's other readers become inputs of what overwrites it, so that they run first.

    That is impossible for a reader in `last`. Of the sources, only the `writable` ones may be overwritten.
    """
    order = in_order(roots)
    copies = [
        (node, position, x.node)
        for node in order
        if isinstance(node, Scattered | Nested)
        for position, x in enumerate(node.inputs)
        if isinstance(x.node, Store) and x.node.target.direct and x.node.inputs[0].direct
    ]
    if not copies:
        return
    users, positions = users_of(order), {node: position for position, node in enumerate(order)}
    for writer, position, copy in copies:
        array = copy.inputs[0].node
        # The copy of a point or a total is only one more store in the kernel that computes it.
        if isinstance(array, Point | Total) or array in buffers.overwritten:
            continue
        readers = [user for user in dict.fromkeys(users[array]) if user is not copy]
        if (isinstance(array, Source) and array not in writable) or any(reader in last for reader in readers):
            continue
        later = [reader for reader in readers if positions[reader] >= positions[writer]]
        if writer in in_order(later):
            continue
        writer.inputs[position] = read(array)
        writer.inputs += map(read, readers)
        buffers.homes[copy.target.node] = buffers.home(array)
        buffers.overwritten.add(array)
        if later:
            positions |= {node: place for place, node in enumerate(in_order(roots))}
