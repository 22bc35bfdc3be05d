from mogao.execution.console import escape_control_characters, format_list


def test_control_characters_are_escaped():
    assert escape_control_characters("飞天\x1b[2J.jpg") == "飞天\\x1b[2J.jpg"


def test_long_list_is_truncated_with_a_count():
    assert format_list(["a", "b", "c"], max_items=1) == "\n  a\n  and 2 more"
