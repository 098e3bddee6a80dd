"""Attention within padded sequences."""

import torch
from torch import Tensor, nn

from recbole_poi.nn.dropout import Dropout


def masked_softmax(logits: Tensor, allowed: Tensor) -> Tensor:
    """Over the last dimension. Where nothing is allowed, all weights are 0."""
    return logits.where(allowed, torch.finfo(logits.dtype).min).softmax(-1) * allowed


def sinusoids(length: int, size: int) -> Tensor:
    """Fixed encodings of positions (Vaswani et al., 2017): [length, size], with sines and cosines in turn."""
    unit = torch.arange(size)
    angle = torch.arange(length)[:, None] / 10000 ** (unit // 2 * 2 / size)
    return torch.where(unit % 2 == 0, angle.sin(), angle.cos())


class Encoder(nn.Module):
    """Torch's post-norm Transformer layers. Its own stack of them reads the mask on the host, which stops replay."""

    def __init__(self, size: int, heads: int, inner_size: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.layers = heads, nn.ModuleList()
        for _ in range(layers):
            layer = nn.TransformerEncoderLayer(size, heads, inner_size, dropout, batch_first=True)
            layer.dropout = layer.dropout1 = layer.dropout2 = Dropout(dropout)
            self.layers.append(layer)

    def forward(self, states: Tensor, hidden: Tensor | None = None) -> Tensor:
        """Shapes:
        states: [sequences, length, size]
        hidden: [length, length] or [sequences, length, length], true where a row may not read a column
        """
        if hidden is not None and hidden.dim() == 3:
            hidden = hidden[:, None].expand(-1, self.heads, -1, -1).flatten(0, 1)
        for layer in self.layers:
            states = layer(states, hidden)
        return states
