"""`make_chat_batch` with tokenizers that add special tokens."""

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from course_lessons.lesson_21_from_model_to_chatbot.finetuning import make_chat_batch


@pytest.mark.parametrize("template", ["<s> $A", "<s> $A </s>"])
@pytest.mark.parametrize("prompt", ["hi", "<s> hi"])
def test_make_chat_batch_adds_one_bos_token_before_the_prompt(template, prompt):
    vocabulary = {"?": 0, "<s>": 1, "</s>": 2, "hi": 3, "yes": 4}
    backend = Tokenizer(models.WordLevel(vocabulary, unk_token="?"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    backend.post_processor = processors.TemplateProcessing(
        single=template, special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>")
    ids, is_answer = make_chat_batch(tokenizer, [prompt], ["yes </s>"])
    assert ids.tolist() == [[1, 3, 4, 2]]
    assert is_answer.tolist() == [[False, False, True, True]]
