"""BertViz views contain the expected data in a self-contained, deterministic page."""

import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
import torch
import transformers
from PIL import Image

from course_lessons.lesson_14_attention_heads.bertviz.page import load_library_scripts
from course_lessons.lesson_14_attention_heads.bertviz.views import (
    head_view,
    model_view,
    neuron_view,
)
from course_utils import load_library_model, load_model
from course_utils.checks import Draw, with_weights
from course_utils.models import Config, attention_maps
from course_utils.models.gpt2 import GPT2
from course_utils.models.llama import Llama, LlamaConfig
from course_utils.views import save


class FixedAttentionModel(torch.nn.Module):
    """A non-course model whose queries and keys reproduce the given attention weights."""

    def __init__(self, weights):
        super().__init__()
        self.scores = weights.reshape(-1, *weights.shape[-2:]).log().round(decimals=1)[None]

    def forward(self, ids):
        identity = torch.eye(ids.shape[1])[None, None]
        return (self.scores @ identity).softmax(dim=-1) @ identity


def make_neuron_view(weights, tokens):
    return neuron_view(FixedAttentionModel(weights), IDS, tokens)


parametrize_weight_views = pytest.mark.parametrize("view", [head_view, model_view])
parametrize_all_views = pytest.mark.parametrize("view", [head_view, model_view, make_neuron_view])
TOKENS, DECODER_TOKENS = ["a", "b", "c", "d", "e"], ["x", "y", "z"]
IDS = torch.tensor([[3, 1, 4, 1, 5]])


def make_attention_weights(*shape):
    return Draw(0).normal(*shape).softmax(dim=-1)


def parse_view_params(view):
    return json.JSONDecoder().raw_decode(
        re.split(r"(?:const |bertviz_)params = ", view.page, maxsplit=1)[1]
    )[0]


def get_first_panel(view):
    panels = parse_view_params(view)["attention"]
    return panels["all" if isinstance(panels, dict) else 0]


def assert_panel_weights(panel, expected):
    torch.testing.assert_close(torch.tensor(panel["attn"]), expected, atol=5.1e-4, rtol=0)


def parse_tags(html):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(html)
    return tags


@parametrize_all_views
def test_page_inlines_libraries_and_has_no_external_urls(view):
    page = view(make_attention_weights(2, 1, 3, 5, 5), TOKENS).page
    assert (
        "d3js.org" in load_library_scripts()
        and "jQuery v" in load_library_scripts()
        and load_library_scripts() in page
    )
    assert not any({"src", "href"} & attributes.keys() for _, attributes in parse_tags(page))
    assert "cdnjs" not in page


@parametrize_weight_views
def test_html_is_deterministic_after_rounding(view):
    maps = make_attention_weights(2, 1, 3, 5, 5).round(decimals=3)
    assert view(maps, TOKENS)._repr_html_() == view(maps + 1e-6, TOKENS)._repr_html_()


@parametrize_all_views
def test_iframe_and_saved_html_contain_page(view, tmp_path):
    rendered = view(make_attention_weights(5, 5), ["␣é", *TOKENS[1:]])
    tag, attributes = parse_tags(rendered._repr_html_())[0]
    assert (tag, attributes["srcdoc"]) == ("iframe", rendered.page)
    rendered.save(tmp_path / "vue été.html")
    assert (tmp_path / "vue été.html").read_bytes().decode() == rendered.page
    assert re.search(r'<img alt="A still[^>]*base64[^>]*></iframe>$', rendered._repr_html_())


@parametrize_all_views
def test_save_writes_svg_and_png_of_weights(view, tmp_path):
    tokens = ["</script>", "<b>", r"$\x$", "␣café", "🤖�"]
    rendered = view(make_attention_weights(2, 5, 5), tokens)
    rendered.save(tmp_path / "view.svg")
    svg = (tmp_path / "view.svg").read_text(encoding="utf-8")
    assert ElementTree.fromstring(svg).tag.endswith("svg") and "␣café" in svg
    assert "[robot face]�" in svg
    save(rendered, tmp_path / "one.PNG")
    save(view(make_attention_weights(2, 5, 5).flip(-1), tokens), tmp_path / "other.png")
    with Image.open(tmp_path / "one.PNG") as one, Image.open(tmp_path / "other.png") as other:
        assert one.format == "PNG" and one.width > 900 and one.tobytes() != other.tobytes()


def test_static_head_view_connects_queries_to_keys():
    maps = torch.eye(5).expand(3, 2, 5, 5).clone()
    maps[2, 1] = torch.eye(5).roll(1, dims=1)
    [lines] = head_view(maps, TOKENS, layer=2, heads=[1]).figure.axes[0].collections
    assert [line.tolist() for line in lines.get_segments()] == [
        [[0, query], [1, (query + 1) % 5]] for query in range(5)
    ]


@parametrize_all_views
def test_view_escapes_html_in_tokens(view):
    tokens = ["</script>", "<b>", "<!--", "\"&amp;'\\\n", "const params = "]
    rendered = view(make_attention_weights(5, 5), tokens)
    assert get_first_panel(rendered)["left_text"] == tokens
    assert parse_tags(rendered.page) == parse_tags(view(make_attention_weights(5, 5), TOKENS).page)
    assert "<!--" not in rendered.page.replace(load_library_scripts(), "")


@parametrize_weight_views
@pytest.mark.parametrize("shape", [(5, 5), (3, 5, 5), (2, 3, 5, 5), (2, 1, 3, 5, 5)])
def test_view_accepts_each_supported_shape(view, shape):
    maps = make_attention_weights(*shape)
    expected = maps.reshape(-1, 3 if len(shape) > 2 else 1, 5, 5)
    for attention in (maps, maps.numpy(), maps.tolist(), maps.clone().requires_grad_()):
        assert_panel_weights(parse_view_params(view(attention, TOKENS))["attention"][0], expected)


CONFIG_FIELDS = {
    "vocabulary": 9,
    "width": 8,
    "heads": 4,
    "layers": 2,
    "hidden_width": 4,
    "context": 8,
}


@parametrize_weight_views
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_view_accepts_course_model_attention(view, family):
    is_llama = family == "llama"
    model = (
        Llama(LlamaConfig(**CONFIG_FIELDS, groups=2, head_width=4))
        if is_llama
        else GPT2(Config(**CONFIG_FIELDS))
    )
    maps = attention_maps(model, IDS)
    assert_panel_weights(parse_view_params(view(maps, TOKENS))["attention"][0], maps[:, 0])


def build_tiny_model(family, **sizes):
    config = transformers.AutoConfig.for_model(family, vocab_size=9, **sizes)
    return transformers.AutoModel.from_config(config, attn_implementation="eager").eval()


@parametrize_weight_views
@pytest.mark.parametrize("family", ["gpt2", "bert", "llama"])
def test_view_accepts_hf_model_output(view, family):
    sizes = {"num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 2}
    model = build_tiny_model(family, hidden_size=8, **sizes)
    output = model(IDS, output_attentions=True)
    for attention in (output, output.attentions):
        assert_panel_weights(
            parse_view_params(view(attention, TOKENS))["attention"][0], torch.cat(output.attentions)
        )
    with pytest.raises(ValueError, match="output_attentions=True"):
        view(model(IDS), TOKENS)


@parametrize_weight_views
def test_t5_view_has_encoder_decoder_and_cross_panels(view):
    model = build_tiny_model("t5", d_model=6, d_kv=2, d_ff=4, num_heads=3, num_layers=2)
    output = model(IDS, decoder_input_ids=IDS[:, :3], output_attentions=True)
    labels_by_kind = {
        "encoder": (TOKENS, TOKENS),
        "decoder": (DECODER_TOKENS, DECODER_TOKENS),
        "cross": (DECODER_TOKENS, TOKENS),
    }
    maps_by_kind = {kind: torch.stack(output[f"{kind}_attentions"]) for kind in labels_by_kind}
    for attention in (output, maps_by_kind):
        panels = parse_view_params(view(attention, TOKENS, DECODER_TOKENS))["attention"]
        assert [panel["name"].lower() for panel in panels] == list(labels_by_kind)
        for panel, kind in zip(panels, labels_by_kind):
            assert (panel["left_text"], panel["right_text"]) == labels_by_kind[kind]
            assert_panel_weights(panel, maps_by_kind[kind][:, 0])
    [cross] = parse_view_params(view(maps_by_kind["cross"], TOKENS, DECODER_TOKENS))["attention"]
    assert cross == panels[-1]
    with pytest.raises(ValueError, match="decoder_tokens"):
        view(output, TOKENS)


@parametrize_weight_views
@pytest.mark.parametrize("token_slice", [slice(0, 3), slice(2, 5)], ids=["right", "left"])
def test_view_removes_padding(view, token_slice):
    maps, mask = make_attention_weights(2, 2, 3, 5, 5), torch.tensor([[1] * 5, [0] * 5])
    mask[1, token_slice] = 1
    for tokens in (TOKENS, TOKENS[token_slice]):
        [panel] = parse_view_params(view(maps, tokens, example=1, attention_mask=mask))["attention"]
        assert panel["left_text"] == panel["right_text"] == TOKENS[token_slice]
        assert_panel_weights(panel, maps[:, 1, :, token_slice, token_slice])


@parametrize_weight_views
def test_view_truncates_long_sequence_with_notice(view, tmp_path):
    maps, tokens = (
        make_attention_weights(512, 512).expand(12, 1, 12, 512, 512),
        list(map(str, range(512))),
    )
    every_layer, one_layer = view(maps, tokens), view(maps, tokens, layers=[7])
    for rendered, count in [(every_layer, 32), (one_layer, 100)]:
        assert parse_view_params(rendered)["attention"][0]["left_text"] == tokens[:count]
        assert f"first {count} of 512" in rendered.page and f"first {count} of 512" in repr(
            rendered
        )
        assert len(rendered.page) < 1.5e6
    assert "layers=" in repr(every_layer)
    one_layer.save(tmp_path / "long.svg")
    assert "first 100 of 512" in (tmp_path / "long.svg").read_text(encoding="utf-8")
    assert (tmp_path / "long.svg").stat().st_size < 3e6


def test_selected_layers_and_heads_keep_original_indices():
    maps = make_attention_weights(4, 3, 5, 5)
    params = parse_view_params(model_view(maps, TOKENS, layers=[3, 1], heads=[2]))
    assert (params["include_layers"], params["include_heads"]) == ([3, 1], [2])
    assert_panel_weights(params["attention"][0], maps[[3, 1]][:, [2]])
    params = parse_view_params(head_view(maps, TOKENS, layers=range(1, 3), layer=2, heads=[1]))
    assert (params["include_layers"], params["layer"], params["heads"]) == ([1, 2], 2, [1])
    with pytest.raises(ValueError, match="layer must be one of"):
        head_view(maps, TOKENS, layers=[1], layer=2)


@parametrize_weight_views
@pytest.mark.parametrize(
    ("attention", "tokens", "options", "message"),
    [
        (make_attention_weights(5), TOKENS, {}, "(queries, keys)"),
        (
            [make_attention_weights(5, 5), make_attention_weights(3, 3)],
            TOKENS,
            {},
            "(queries, keys)",
        ),
        ((), TOKENS, {}, "eager"),
        (make_attention_weights(2, 2, 3, 5, 5), TOKENS, {}, "example must be an index from 0 to 1"),
        (
            make_attention_weights(2, 2, 3, 5, 5),
            TOKENS,
            {"example": 2},
            "example must be an index from 0 to 1",
        ),
        (make_attention_weights(5, 5), TOKENS[:4], {}, "5 tokens, but there are 4 labels"),
        (make_attention_weights(5, 5), "abcde", {}, "a string for each token"),
        (make_attention_weights(5, 5), IDS[0], {}, "a string for each token"),
        (make_attention_weights(5, 5), TOKENS, {"attention_mask": [1, 0]}, "5 entries"),
        (make_attention_weights(5, 5).log(), TOKENS, {}, "between 0 and 1"),
        (make_attention_weights(5, 5) * torch.nan, TOKENS, {}, "between 0 and 1"),
        (make_attention_weights(2, 3, 5, 5), TOKENS, {"layers": [2]}, "from 0 to 1"),
        (make_attention_weights(2, 3, 5, 5), TOKENS, {"heads": []}, "from 0 to 2"),
    ],
)
def test_view_rejects_invalid_arguments(view, attention, tokens, options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        view(attention, tokens, **options)


def get_neuron_tensors(view):
    return [torch.tensor(get_first_panel(view)[name]) for name in ("queries", "keys", "attn")]


@pytest.fixture
def load_model_pair(save_tiny_checkpoint, tmp_path):
    def load_models(family):
        if family == "llama":
            sizes = {"num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 2}
            config = transformers.LlamaConfig(
                vocab_size=9, hidden_size=24, intermediate_size=4, **sizes
            )
            with_weights(transformers.LlamaForCausalLM(config)).save_pretrained(tmp_path)
        directory = tmp_path if family == "llama" else save_tiny_checkpoint(family)
        return load_model(directory), load_library_model(directory)

    return load_models


@pytest.mark.parametrize("family", ["gpt2", "bert", "llama"])
def test_neuron_view_queries_and_keys_reproduce_attention_weights(family, load_model_pair):
    models = load_model_pair(family)
    expected = attention_maps(models[0], IDS)[[1, 0], 0]
    mask = 0 if family == "bert" else torch.full((5, 5), -torch.inf).triu(1)
    for model in models:
        view = neuron_view(model, IDS, TOKENS, layers=[1, 0], layer=0, head=2)
        queries, keys, attention_weights = get_neuron_tensors(view)
        scores = queries @ keys.mT / keys.shape[-1] ** 0.5 + mask
        torch.testing.assert_close(attention_weights, expected, atol=1e-3, rtol=0)
        torch.testing.assert_close(scores.softmax(dim=-1), expected, atol=0.015, rtol=0)
        params = parse_view_params(view)
        assert (params["layer"], params["head"], params["query"]) == (1, 2, 4)
        assert params["bidirectional"] == (family == "bert")


@pytest.mark.parametrize("kind", ["encoder", "decoder", "cross"])
def test_neuron_view_selects_t5_attention_kind(kind, load_model_pair):
    course_model, hf_model = load_model_pair("t5")
    output = hf_model(IDS, decoder_input_ids=IDS[:, :3], output_attentions=True)
    expected = output[f"{kind}_attentions"][1]
    for model, keyword in [(course_model, "decoder_ids"), (hf_model, "decoder_input_ids")]:
        view = neuron_view(
            model, IDS, TOKENS, DECODER_TOKENS, layer=1, kind=kind, **{keyword: IDS[:, :3]}
        )
        queries, keys, attention_weights = get_neuron_tensors(view)
        torch.testing.assert_close(attention_weights, expected, atol=1e-3, rtol=0)
        assert (queries @ keys.mT).shape == expected.shape
        if kind == "cross":  # the only kind with no position bias
            torch.testing.assert_close((queries @ keys.mT).softmax(-1), expected, atol=0.03, rtol=0)


def test_neuron_view_removes_padding():
    model, mask = (
        with_weights(GPT2(Config(**CONFIG_FIELDS))),
        torch.tensor([[1] * 5, [0, 0, 1, 1, 1]]),
    )
    padded = neuron_view(model, IDS.repeat(2, 1), TOKENS, example=1, attention_mask=mask, layer=1)
    unpadded = neuron_view(model, IDS[:, 2:], TOKENS[2:], layer=1)
    torch.testing.assert_close(
        get_neuron_tensors(padded), get_neuron_tensors(unpadded), atol=0.011, rtol=0
    )


def test_neuron_view_truncates_long_sequence_with_notice():
    model = GPT2(Config(**CONFIG_FIELDS | {"width": 768, "heads": 12, "layers": 4, "context": 512}))
    ids, tokens = torch.ones(1, 512, dtype=torch.long), list(map(str, range(512)))
    for layers, count in [(None, 50), (range(4), 24)]:
        view = neuron_view(model, ids, tokens, layers=layers)
        assert [part.shape[-2] for part in get_neuron_tensors(view)] == [count] * 3
        assert f"first {count} of 512" in view.page and len(view.page) < 1.5e6
        assert ("layers=" in repr(view)) == (layers is not None)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model": make_attention_weights(5, 5)}, "model must be an nn.Module"),
        ({"ids": IDS[0]}, "(batch, tokens)"),
        ({"model": torch.nn.Embedding(9, 4)}, "(batch, heads, tokens, head_width)"),
        ({"decoder_tokens": DECODER_TOKENS}, "the decoder's ids"),
        ({"kind": "cross"}, "one of ['self']"),
        ({"layer": 2}, "from 0 to 1"),
        ({"head": 4}, "from 0 to 3"),
        ({"query": 5}, "from 0 to 4"),
    ],
)
def test_neuron_view_rejects_invalid_arguments(overrides, message):
    arguments = {"model": GPT2(Config(**CONFIG_FIELDS)), "ids": IDS, "tokens": TOKENS}
    with pytest.raises(ValueError, match=re.escape(message)):
        neuron_view(**arguments | overrides)


GENERATE_OPTIONS = {
    "min_new_tokens": 3,
    "max_new_tokens": 3,
    "output_attentions": True,
    "return_dict_in_generate": True,
}


@parametrize_weight_views
@pytest.mark.parametrize("use_cache", [True, False])
def test_generate_attentions_match_one_forward_pass(view, use_cache, save_tiny_checkpoint):
    model = load_library_model(save_tiny_checkpoint("gpt2"))
    mask = torch.tensor([[1] * 5, [0, 0, 1, 1, 1]])
    options = GENERATE_OPTIONS | {"attention_mask": mask, "use_cache": use_cache}
    output = model.generate(IDS.repeat(2, 1), **options)
    expected = torch.cat(model(output.sequences[1:, 2:-1], output_attentions=True).attentions)
    labels = TOKENS + DECODER_TOKENS
    for attention in (output, output.attentions):
        for tokens in (labels, labels[:-1], labels[2:]):
            panel = get_first_panel(view(attention, tokens, example=1, attention_mask=mask))
            assert panel["left_text"] == labels[2:-1]
            assert_panel_weights(panel, expected)


def test_encoder_decoder_generate_attentions_match_one_forward_pass(save_tiny_checkpoint):
    model = load_library_model(save_tiny_checkpoint("t5"))
    output = model.generate(IDS, **GENERATE_OPTIONS)
    forward = model(IDS, decoder_input_ids=output.sequences[:, :-1], output_attentions=True)
    panels = parse_view_params(head_view(output, TOKENS, [*DECODER_TOKENS, "end"]))["attention"]
    expected_panels = parse_view_params(head_view(forward, TOKENS, DECODER_TOKENS))["attention"]
    assert len(panels) == 3
    for panel, expected in zip(panels, expected_panels):
        torch.testing.assert_close(panel["attn"], expected["attn"], atol=1.1e-3, rtol=0)
    cross_view = head_view(output.cross_attentions, TOKENS, DECODER_TOKENS)
    assert_panel_weights(get_first_panel(cross_view), torch.cat(forward.cross_attentions))


def test_head_view_rejects_beam_search_and_empty_attentions(save_tiny_checkpoint):
    model = load_library_model(save_tiny_checkpoint("gpt2"))
    with pytest.raises(ValueError, match="num_beams=1"):
        head_view(model.generate(IDS, num_beams=2, **GENERATE_OPTIONS), TOKENS + DECODER_TOKENS)
    for step in [(), (None, None)]:
        with pytest.raises(ValueError, match="eager"):
            head_view((step, step), TOKENS)
