"""The key-value cache, which avoids recomputing the keys and values of earlier tokens."""

import torch
from torch import Tensor, nn


class KVCache:
    """Each attention layer's keys and values so far. It is valid for one model and one prefix."""

    def __init__(self) -> None:
        self.layers: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    @property
    def length(self) -> int:
        """The number of tokens that every layer has cached."""
        return min((keys.shape[-2] for keys, _ in self.layers.values()), default=0)

    def get_layer_length(self, layer: nn.Module) -> int:
        """The number of tokens cached for `layer`. During a step, it differs between layers."""
        return self.layers[layer][0].shape[-2] if layer in self.layers else 0

    def reorder_cache(self, rows: Tensor) -> None:
        """Keep the batch rows at the indices `rows`, which may repeat or omit some."""
        self.layers = {layer: (k[rows], v[rows]) for layer, (k, v) in self.layers.items()}

    def extend(self, layer: nn.Module, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Append a layer's new keys and values along the token axis, and return the result."""
        if layer in self.layers:
            old_keys, old_values = self.layers[layer]
            keys = torch.cat([old_keys, keys], dim=-2)
            values = torch.cat([old_values, values], dim=-2)
        self.layers[layer] = keys, values
        return keys, values
