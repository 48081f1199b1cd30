"""The language-model head, and the next-token loss on its logits."""

from torch import Tensor, nn


class OutputHead(nn.Module):
    """The LM head (unembedding). `table` is its weight: pass the embedding matrix to tie them."""

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.table = table  # (vocabulary, width)

    def forward(self, hidden: Tensor) -> Tensor:
        """(..., width) -> logits of shape (..., vocabulary)."""
        # BEGIN ANSWER
        return hidden @ self.table.T
        # END ANSWER


def next_token_loss(logits: Tensor, ids: Tensor) -> Tensor:
    """The mean cross-entropy of each next token. logits: (batch, tokens, vocabulary), from ids."""
    # BEGIN ANSWER
    predictions, targets = logits[:, :-1], ids[:, 1:]  # position t predicts token t + 1
    log_probabilities = predictions.log_softmax(dim=-1)
    return -log_probabilities.gather(-1, targets[..., None]).mean()
    # END ANSWER
