"""How the TypeScript package loads."""

from programs import Programs


def test_an_error_is_a_connect_error_whichever_way_each_part_was_loaded() -> None:
    assert Programs("typescript").run("require.cjs") == ["true true true"] * 2
