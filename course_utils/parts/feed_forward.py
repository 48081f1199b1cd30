"""The position-wise feed-forward network (MLP), and its activation functions."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn


def gelu(x: Tensor) -> Tensor:
    """GELU in its exact form, which BERT uses."""
    # BEGIN ANSWER
    return 0.5 * x * (1 + torch.erf(x / math.sqrt(2)))
    # END ANSWER


def gelu_tanh(x: Tensor) -> Tensor:
    """The tanh approximation of GELU, which GPT-2 uses."""
    # BEGIN ANSWER
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    # END ANSWER


class FeedForward(nn.Module):
    """The MLP, applied to each token: up projection, activation function, down projection.

    `width` is d_model, `hidden_width` is d_ff, and `biases` is nn.Linear's `bias`.
    """

    def __init__(
        self,
        width: int,
        hidden_width: int,
        activation: Callable[[Tensor], Tensor] = torch.relu,
        biases: bool = True,
    ) -> None:
        super().__init__()
        self.up = nn.Linear(width, hidden_width, biases)
        self.activation = activation
        self.down = nn.Linear(hidden_width, width, biases)

    def forward(self, x: Tensor) -> Tensor:
        # BEGIN ANSWER
        return self.down(self.activation(self.up(x)))
        # END ANSWER


def silu(x: Tensor) -> Tensor:
    """SiLU (swish), the activation function of the Llama family."""
    return x * torch.sigmoid(x)


class GatedFeedForward(nn.Module):
    """A gated MLP (SwiGLU): the activated gate projection multiplies the up projection.

    `width` is d_model, and `hidden_width` is d_ff.
    """

    def __init__(
        self, width: int, hidden_width: int, activation: Callable[[Tensor], Tensor] = silu
    ) -> None:
        super().__init__()
        self.gate = nn.Linear(width, hidden_width, bias=False)
        self.up = nn.Linear(width, hidden_width, bias=False)
        self.activation = activation
        self.down = nn.Linear(hidden_width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        # BEGIN ANSWER
        return self.down(self.activation(self.gate(x)) * self.up(x))
        # END ANSWER
