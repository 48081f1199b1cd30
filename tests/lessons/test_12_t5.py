import pytest
import torch

from course_lessons.lesson_12_t5.exercises import (
    teacher_forcing,
    translate_batch,
    translation_surprise,
)
from course_utils import generate
from course_utils.checks import Draw, real_library_model, real_model, real_tokenizer, with_weights
from course_utils.checks.result import Status
from course_utils.models import T5_SMALL
from course_utils.parts import RMSNorm, relative_buckets

BUCKETS_IN_PLAIN_PYTHON = """
    def relative_buckets(offsets, buckets, max_distance, two_way):
        n = buckets // 2 if two_way else buckets
        e = n // 2
        def get_bucket(offset):
            d = abs(offset) if two_way else max(-offset, 0)
            within = d if d < e else min(n - 1, e + math.floor(STEPS))
            return within + (n if two_way and offset > 0 else 0)
        return torch.tensor([get_bucket(o) for o in offsets.flatten().tolist()]).view(offsets.shape)
"""
ALTERNATIVE_ANSWERS = [
    """
    class RMSNorm(torch.nn.Module):
        def __init__(self, width, epsilon=1e-6):
            super().__init__()
            self.epsilon, self.gain = epsilon, torch.nn.Parameter(torch.ones(width))
        def forward(self, x):
            return self.gain * x * torch.rsqrt((x * x).mean(-1)[..., None] + self.epsilon)
    """,
    *(
        BUCKETS_IN_PLAIN_PYTHON.replace("STEPS", steps)
        for steps in [
            "(n - e) * math.log(d / e, max_distance / e)",
            "math.log(d / e) * ((n - e) / math.log(max_distance / e))",  # 64 gives 5.999...
            "(n - e) * math.log(d / e) / math.log(max_distance / e) - 1e-6",
            "(n - e) * math.log(d / e) / math.log(max_distance / e) + 1e-6",
        ]
    ),
    """
    def relative_buckets(offsets, buckets, max_distance, two_way):
        n = buckets // 2 if two_way else buckets
        e = n // 2
        d = (offsets.abs() if two_way else (-offsets).relu()).double()
        growth = (max_distance / e) ** (torch.arange(n - e).double() / (n - e))
        edges = torch.cat([torch.arange(e), e * growth])
        return (d[..., None] >= edges).sum(-1) - 1 + n * (offsets > 0) * two_way
    """,
    """
    def teacher_forcing(targets, start_id, pad_id):
        decoder_ids = targets.roll(1, 1)
        decoder_ids[:, 0] = start_id
        return [decoder_ids, torch.where(targets == pad_id, -100, targets)]
    """,
    """
    def translate_batch(model, ids, attention_mask, steps):
        rows = []
        for row, mask in zip(ids, attention_mask):
            output_ids = [0]
            for _ in range(steps):
                logits = model(row[mask == 1][None], decoder_ids=torch.tensor([output_ids]))
                output_ids.append(int(logits[0, -1].argmax()))
            rows.append(output_ids)
        return torch.tensor(rows)
    """,
    """
    def translation_surprise(model, ids, targets):
        output_ids, total = [0], 0
        for token in targets[0].tolist():
            logits = model(ids, decoder_ids=torch.tensor([output_ids]))
            total -= logits[0, -1].log_softmax(-1)[token]
            output_ids.append(token)
        return total
    """,
]
FORBIDDEN_ANSWERS = [
    """
    class RMSNorm(RMSNorm):
        def forward(self, x):
            return torch.nn.functional.rms_norm(x, self.gain.shape, self.gain, self.epsilon)
    """,
    """
    from transformers.models.t5.modeling_t5 import T5Attention
    def relative_buckets(offsets, buckets, max_distance, two_way):
        return T5Attention._relative_position_bucket(offsets, two_way, buckets, max_distance)
    """,
    """
    from transformers.models.bart.modeling_bart import shift_tokens_right
    def teacher_forcing(targets, start_id, pad_id):
        return shift_tokens_right(targets, pad_id, start_id), targets
    """,
    """
    from course_utils import generate
    def translate_batch(model, ids, attention_mask, steps):
        return generate(model, ids, steps, 0, attention_mask=attention_mask)
    """,
]


def tokenize_batch(*texts):
    return real_tokenizer(T5_SMALL)(list(texts), padding=True, return_tensors="pt")


@pytest.mark.parametrize("source", ALTERNATIVE_ANSWERS)
def test_alternative_answers_pass(evaluate_source, source):
    result = evaluate_source(source)
    assert result.status is Status.PASSED, result


@pytest.mark.parametrize("source", FORBIDDEN_ANSWERS)
def test_forbidden_calls_are_rejected(evaluate_source, source):
    assert evaluate_source(source).status is Status.BORROWED


def test_rms_norm_matches_torch():
    norm, x = with_weights(RMSNorm(6)), Draw(0).normal(2, 3, 6)
    torch.testing.assert_close(norm(x), torch.nn.functional.rms_norm(x, (6,), norm.gain, 1e-6))


@pytest.mark.parametrize("two_way", [True, False])
def test_relative_buckets_match_hf_including_boundaries(two_way):
    attention = real_library_model(T5_SMALL).encoder.block[0].layer[0].SelfAttention
    offsets = torch.arange(-300, 301)
    expected = attention._relative_position_bucket(offsets, two_way, 32, 128)
    assert torch.equal(relative_buckets(offsets, 32, 128, two_way), expected)


def test_teacher_forcing_matches_hf_decoder_input_ids():
    decoder_ids, labels = teacher_forcing(
        tokenize_batch("Merci.", "Le chat est noir.").input_ids, 0, 0
    )
    assert (labels == -100).any()
    expected = real_library_model(T5_SMALL).prepare_decoder_input_ids_from_labels(labels)
    assert torch.equal(decoder_ids, expected)


def test_translation_nll_equals_hf_loss_times_length():
    ids = tokenize_batch("translate English to French: a red car").input_ids
    targets = tokenize_batch("un rouge voiture").input_ids
    loss = real_library_model(T5_SMALL)(ids, labels=targets).loss.item()
    nll = translation_surprise(real_model(T5_SMALL), ids, targets)
    assert nll == pytest.approx(loss * targets.shape[1], abs=1e-3)


def test_translate_batch_matches_generate():
    task, model = "translate English to French: ", real_model(T5_SMALL)
    batch = tokenize_batch(
        task + "I have a red car.", task + "The black cat sleeps in the small garden."
    )
    expected = generate(model, batch.input_ids, 4, 0, attention_mask=batch.attention_mask)
    assert torch.equal(translate_batch(model, batch.input_ids, batch.attention_mask, 4), expected)
