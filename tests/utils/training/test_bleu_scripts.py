"""BLEU for languages that are written without spaces."""

import pytest
import sacrebleu

from course_utils.text.bleu import bleu, select_tokenizer


@pytest.mark.parametrize(
    ("tokenizer", "references", "first_hypothesis"),
    [
        ("zh", ["我今天看见了两只猫。", "Tom 有12本书。", "“OK”"], "我今天看见了三只猫。"),
        ("char", ["今日は猫を二匹見ました。", "Tomは学生です。"], "今日は犬を二匹見ました。"),
        ("char", ["วันนี้ฉันเห็นแมวสองตัว"], "วันนี้ฉันเห็นหมาสองตัว"),
        ("13a", ["나는 오늘 고양이 두 마리를 보았다."], "나는 오늘 고양이 두 마리를 만났다."),
        ("13a", ["The sign says 北京, so we are there."], "The sign says 北京, so we are here."),
    ],
)
def test_bleu_uses_the_sacrebleu_tokenizer_for_the_script(tokenizer, references, first_hypothesis):
    hypotheses = [first_hypothesis, *references[1:]]
    expected = sacrebleu.corpus_bleu(hypotheses, [references], "none", tokenize=tokenizer).score
    assert select_tokenizer(references) == tokenizer
    assert 0 < expected < 100 and bleu(hypotheses, references) == pytest.approx(expected)
    assert bleu(references, references) == pytest.approx(100)
