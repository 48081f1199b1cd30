"""Written answers are shown as typed, with formulas rendered and no markup of the student's."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from course_tools.grading.math_markup import render_answer


@pytest.mark.parametrize("template", ["${}$", "$${}$$", r"\({}\)", r"\[{}\]"])
def test_formula_is_rendered_beside_its_source(template):
    page = render_answer("Scale by " + template.format(r"\frac{1}{\sqrt{d}}") + " & stop.")
    assert "<mfrac>" in page and "</math> &amp; stop." in page
    assert r"\frac{1}{\sqrt{d}}" in page


@pytest.mark.parametrize("text", ["It costs $5 and $10.", r"$\frac{$", r"$\def\a{\a\a}\a$"])
def test_prices_invalid_latex_and_macros_stay_text(text):
    page = render_answer(text)
    assert "<math" not in page and text in page


FRAGMENTS = [
    *("$", "$$", "{", "}", "x", "<script>", "&lt;b&gt;", '"', r"\text{<img src=x>}"),
    *(r"\href{javascript:x}{y}", r"\style{position:fixed}{y}", r"\color{white}", r"\frac"),
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=8))
def test_only_mathml_and_the_wrapper_are_markup(fragments):
    for tag in re.findall("<[^>]*>", render_answer("$" + "".join(fragments) + "$")):
        assert re.match(r"</?(m\w+|div|details|summary)\b", tag)
        assert not re.search(r" (href|style|src|on\w+)=", tag)
