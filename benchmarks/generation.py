"""The course's `generate` and beam search against transformers', in float32 with defaults."""

import sys
from typing import Any

import torch
from measure import compare_timings, run_command

from course_utils import generate, load_model, load_tokenizer
from course_utils.beam import beam_search
from course_utils.models import GPT2_SMALL, SMOLLM2, T5_SMALL
from course_utils.models.huggingface import suppress_transformers_logging

PROMPTS = [
    "The history of the bicycle begins",
    "To make bread you need flour, water, salt and",
    "In the first chapter, the narrator explains why she left",
    "Rivers carry",
]
COURSE_FIRST_TOKEN_SCRIPT = f"""
import torch
from course_utils import generate, load_bare_tokenizer, load_model
tokenizer, model = load_bare_tokenizer("{GPT2_SMALL}"), load_model("{GPT2_SMALL}")
ids = torch.tensor([tokenizer.encode("The cat sat on the").ids])
print(tokenizer.decode(generate(model, ids, 1, temperature=0)[0].tolist()), flush=True)
"""
HF_FIRST_TOKEN_SCRIPT = f"""
from transformers import AutoModelForCausalLM, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained("{GPT2_SMALL}", local_files_only=True)
model = AutoModelForCausalLM.from_pretrained("{GPT2_SMALL}", local_files_only=True)
inputs = tokenizer("The cat sat on the", return_tensors="pt")
print(tokenizer.decode(model.generate(**inputs, max_new_tokens=1)[0]), flush=True)
"""


def compare_greedy(
    label: str, model: Any, hf_model: Any, batch: Any, new_token_count: int, repeats: int
) -> None:
    def generate_with_course() -> torch.Tensor:
        return generate(
            model, batch.input_ids, new_token_count, 0, attention_mask=batch.attention_mask
        )

    def generate_with_hf() -> torch.Tensor:
        eos_token_id = model.config.end_ids[0]
        return hf_model.generate(
            **batch, max_new_tokens=new_token_count, do_sample=False, pad_token_id=eos_token_id
        )

    output_ids = generate_with_course()
    if not torch.equal(output_ids, generate_with_hf()):
        raise SystemExit(f"{label}: the generated token ids differ from transformers'.")
    generated_count = output_ids.shape[1] - batch.input_ids.shape[1]
    compare_timings(
        f"{label}, {generated_count} new tokens", generate_with_course, generate_with_hf, repeats
    )


def compare_generation() -> None:
    with suppress_transformers_logging() as transformers:
        for name in (GPT2_SMALL, SMOLLM2):
            model, tokenizer = load_model(name), load_tokenizer(name)
            hf_model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
            options = {"return_tensors": "pt", "padding": True, "padding_side": "left"}
            long_batch = tokenizer(
                ". ".join(PROMPTS * 40), truncation=True, max_length=1000, **options
            )
            for label, batch, new_token_count, repeats in [
                ("batch 1", tokenizer(PROMPTS[0], **options), 64, 9),
                ("batch 16", tokenizer(PROMPTS * 4, **options), 16, 3),
                ("prompt of 1,000", long_batch, 16, 3),
            ]:
                compare_greedy(f"{name}, {label}", model, hf_model, batch, new_token_count, repeats)

        model, tokenizer = load_model(T5_SMALL), load_tokenizer(T5_SMALL)
        hf_model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5_SMALL)
        prompts = [f"translate English to French: {prompt}." for prompt in PROMPTS]
        batch = tokenizer(prompts, return_tensors="pt", padding=True)
        compare_timings(
            f"{T5_SMALL}, 4 sentences, 4 beams",
            lambda: beam_search(model, batch.input_ids, batch.attention_mask, 4, 40),
            lambda: hf_model.generate(**batch, num_beams=4, max_new_tokens=40, early_stopping=True),
        )


def compare_cold_start() -> None:
    # Interpreter shutdown is not part of the time to first token.
    python, exit_statement = [sys.executable, "-c"], "import os; os._exit(0)"
    compare_timings(
        "GPT-2's time to first token, in a new process",
        lambda: run_command(*python, COURSE_FIRST_TOKEN_SCRIPT + exit_statement),
        lambda: run_command(*python, HF_FIRST_TOKEN_SCRIPT + exit_statement),
    )
