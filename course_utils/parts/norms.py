"""Normalization layers, applied to each token's vector."""

import torch
from torch import Tensor, nn


class LayerNorm(nn.Module):
    """Normalize each token's vector to mean 0 and variance 1, then apply a learned gain and bias.

    torch calls `gain` weight, and `epsilon` eps.
    """

    def __init__(self, width: int, epsilon: float = 1e-5) -> None:
        super().__init__()
        self.epsilon = epsilon
        self.gain = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        # BEGIN ANSWER
        centered = x - x.mean(dim=-1, keepdim=True)
        variance = centered.square().mean(dim=-1, keepdim=True)
        return centered / torch.sqrt(variance + self.epsilon) * self.gain + self.bias
        # END ANSWER


class RMSNorm(nn.Module):
    """Divide each token's vector by its root mean square, then apply a learned gain.

    torch calls `gain` weight, and `epsilon` eps.
    """

    def __init__(self, width: int, epsilon: float = 1e-6) -> None:
        super().__init__()
        self.epsilon = epsilon
        self.gain = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        # BEGIN ANSWER
        mean_square = x.square().mean(dim=-1, keepdim=True)
        factor = 1 / torch.sqrt(mean_square + self.epsilon)  # one scalar per token
        return x * factor * self.gain
        # END ANSWER
