from itertools import count, repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gofer import ToolException
from gofer.toolkits.pages import page_of


@given(st.lists(st.text("ab\n", max_size=60), max_size=8), st.integers(1, 40))
def test_the_pages_add_up_to_the_text(blocks, size):
    pages = []
    for number in count(1):
        page, is_cut, _ = page_of(blocks, number, size).partition("\n[Cut: ")
        pages.append(page)
        if not is_cut:
            break
    assert "".join(pages) == "\n".join(blocks)
    assert max(map(len, pages)) <= size
    with pytest.raises(ToolException, match=f"The last page is {number}"):
        page_of(blocks, number + 1, size)


def test_an_endless_text_is_read_only_as_far_as_needed():
    assert page_of(repeat("abc"), 2, 9).startswith("abc\nabc\n\n[Cut: this is page 2.")
