from tests.support.registry import built_in_ops
from tools.list_ops import PAGE, current_page


def test_the_table_of_ops_is_current():
    assert PAGE.read_text("utf-8") == current_page(), "docs/ops.md is stale: run python -m tools.list_ops"


def test_every_op_type_is_described():
    assert [op_type for op_type, definition in built_in_ops().items() if not definition.__doc__] == []
