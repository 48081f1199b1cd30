"""Saved BertViz pages, opened from a file: token escaping and keyboard navigation."""

import pytest
import torch

from course_lessons.lesson_14_attention_heads.bertviz.views import (
    head_view,
    model_view,
    neuron_view,
)
from course_utils.checks import with_weights
from course_utils.models import Config, attention_maps
from course_utils.models.gpt2 import GPT2

TOKENS = ["</script>", "<b>", "$x$", "␣café", "🤖", "␣�"]
IDS = torch.arange(6)[None]


@pytest.fixture
def model():
    config = Config(vocabulary=6, width=8, heads=2, layers=3, hidden_width=4, context=6)
    return with_weights(GPT2(config))


@pytest.fixture
def open_view(page, tmp_path):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))

    def open_view(view):
        view.save(tmp_path / "view.html")
        page.goto((tmp_path / "view.html").as_uri())

    yield open_view
    assert errors == []


def test_head_view_escapes_tokens_and_filters_lines_on_focus(page, open_view, model):
    open_view(head_view(attention_maps(model, IDS), TOKENS))
    assert page.locator("#left text").all_text_contents() == TOKENS
    lines = page.locator("#vis line:not([visibility=hidden])")
    assert lines.count() == 2 * 6 * 6
    page.get_by_label("Layer").focus()
    page.keyboard.press("Tab")  # to the first query
    assert page.locator("#vis line[visibility=visible]").count() == 2 * 6


def test_model_view_opens_head_detail_from_keyboard(page, open_view, model):
    open_view(model_view(attention_maps(model, IDS), TOKENS))
    assert page.locator("text.detail, .detail text").count() == 0
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    detail_labels = page.locator("text.detail, .detail text").all_text_contents()
    assert set(detail_labels) == {"Layer 0, Head 0", *TOKENS}


def test_neuron_view_displays_attention_weights_of_selected_query(page, open_view, model):
    def read_displayed_weights():
        keys = page.locator("#expanded #rightText .highlight")
        return torch.tensor(keys.evaluate_all("keys => keys.map(key => +key.style.opacity)"))

    attention_weights, tolerances = (
        attention_maps(model, IDS)[:, 0],
        {"atol": 1e-3, "rtol": 0, "check_dtype": False},
    )
    open_view(neuron_view(model, IDS, TOKENS, layers=[1, 2], layer=2, head=1, query=4))
    assert page.locator("#expanded #leftText text").all_text_contents() == TOKENS
    assert page.locator("#expanded").get_attribute("visibility") == "visible"
    torch.testing.assert_close(read_displayed_weights(), attention_weights[2, 1, 4], **tolerances)
    page.get_by_label("Layer").select_option(label="1")
    page.locator("#expanded #leftText > g").nth(2).focus()
    torch.testing.assert_close(read_displayed_weights(), attention_weights[1, 1, 2], **tolerances)
