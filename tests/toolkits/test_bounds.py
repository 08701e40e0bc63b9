from itertools import count

from gofer.toolkits.bounds import cut, cut_lines


def test_what_fits_is_left_alone():
    assert cut("abc", limit=3) == "abc"
    assert cut_lines(["a", "b"], limit=3, max_lines=2) == "a\nb"


def test_a_cut_says_how_much_is_missing_and_what_to_do():
    assert cut("abcde", "Ask for less.", 3) == "abc\n[Cut: 2 more characters. Ask for less.]"


def test_endless_lines_are_cut_between_lines():
    assert cut_lines(map(str, count()), limit=4) == "0\n1\n[Cut: only the first 2 are shown.]"
    assert cut_lines(map(str, count()), max_lines=1) == "0\n[Cut: only the first 1 are shown.]"


def test_a_first_line_that_is_too_long_is_shown_in_part():
    assert cut_lines(["abcde"], limit=3) == "abc\n[Cut: 2 more characters.]"
