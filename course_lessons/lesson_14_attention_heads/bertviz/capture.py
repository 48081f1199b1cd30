"""Capture the queries, keys and attention weights of any model during a forward pass.

Attention is two consecutive matmuls: queries with keys, then weights with values. Intercepting that
pair gives the queries and keys after rotary embeddings and key/value head repetition.
"""

from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


class AttentionTensors(NamedTuple):
    queries: Tensor  # (..., batch, heads, queries, head_width)
    keys: Tensor  # (..., batch, heads, keys, head_width)
    weights: Tensor  # (..., batch, heads, queries, keys)


class AttentionCaptureMode(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.records: list[AttentionTensors] = []
        self.last_operands: tuple[Tensor, Tensor] | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_matmul = getattr(func, "__name__", "") in ("matmul", "__matmul__")
        if is_matmul and [operand.ndim for operand in args] == [4, 4]:
            self.record_matmul(*args)
        return func(*args, **(kwargs or {}))

    def record_matmul(self, left: Tensor, right: Tensor) -> None:
        previous, self.last_operands = self.last_operands, (left, right)
        if not previous or left.shape != (*previous[0].shape[:-1], previous[1].shape[-1]):
            return
        is_softmax_output = left.min() >= 0 and (left.sum(dim=-1) - 1).abs().max() < 0.05
        if is_softmax_output:
            queries, keys = previous[0], previous[1].mT.expand(*left.shape[:2], -1, -1)
            self.records.append(AttentionTensors(queries, keys, left))
            self.last_operands = None


@torch.no_grad()
def capture_attention(
    model: nn.Module, ids: Tensor, is_encoder_decoder: bool, **inputs: Any
) -> dict[str, AttentionTensors]:
    """Run `model(ids, **inputs)` and return each attention kind's tensors, stacked by layer."""
    if not isinstance(model, nn.Module):
        raise ValueError(f"model must be an nn.Module, got {type(model).__name__}.")
    if getattr(ids, "ndim", 0) != 2:
        actual = getattr(ids, "shape", type(ids).__name__)
        raise ValueError(f"ids must be a tensor of shape (batch, tokens), got {actual}.")
    if is_encoder_decoder != any(name.startswith("decoder_") and "ids" in name for name in inputs):
        raise ValueError(
            "decoder_tokens and the decoder's ids (decoder_ids or decoder_input_ids) must be "
            "passed together, but only one was passed."
        )
    capture, encoder_record_counts = AttentionCaptureMode(), [0]
    with ExitStack() as stack:
        for name, module in model.named_modules():
            if "encoder" in name.split(".") and any(module.children()):
                hook = module.register_forward_hook(
                    lambda *_: encoder_record_counts.append(len(capture.records))
                )
                stack.enter_context(hook)
        stack.enter_context(capture)
        model(ids, **inputs)
    records, encoder_count = capture.records, encoder_record_counts[-1]
    records_by_kind = {"self": records}
    if is_encoder_decoder:  # Each decoder block runs self-attention, then cross-attention.
        records_by_kind = {
            "encoder": records[:encoder_count],
            "decoder": records[encoder_count::2],
            "cross": records[encoder_count + 1 :: 2],
        }
    if not all(records_by_kind.values()):
        raise ValueError(
            "No queries and keys were captured. model must multiply them with @, each with shape "
            "(batch, heads, tokens, head_width), and be in eval mode. Load a transformers model "
            'with load_library_model or attn_implementation="eager".'
        )
    return {
        kind: AttentionTensors(*(torch.stack(tensors).cpu() for tensors in zip(*layers)))
        for kind, layers in records_by_kind.items()
    }
