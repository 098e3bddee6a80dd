"""Recurrences in which a step may start afresh, or go on from a state further back than the last."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def unroll(step: Callable[[Tensor, Tensor], Tensor], inputs: Tensor, back: Tensor, reach: int, size: int) -> Tensor:
    """stateⱼ = step(inputⱼ, the state `back` steps before j), which is zeros where `back` is 0.

    Shapes:
        inputs: [sequences, length, ...]
        back: [sequences, length], at most `reach`
        result: [sequences, length, size]
    """
    choices = (back[..., None] == torch.arange(1, reach + 1, device=back.device)).to(inputs.dtype)
    recent, states = inputs.new_zeros(len(inputs), reach, size), []
    for given, choice in zip(inputs.unbind(1), choices[..., None].unbind(1), strict=True):
        states.append(step(given, (choice * recent).sum(1))[:, None])
        recent = torch.cat([states[-1], recent[:, :-1]], 1) if reach > 1 else states[-1]
    return torch.cat(states, 1)


class LinkedLSTM(nn.Module):
    """An LSTM in which each step names the earlier step whose h and c it goes on from."""

    def __init__(self, input_size: int, size: int, reach: int = 1) -> None:
        super().__init__()
        self.size, self.reach = size, reach
        self.from_input, self.from_state = nn.Linear(input_size, 4 * size), nn.Linear(size, 4 * size, bias=False)

    def forward(self, inputs: Tensor, back: Tensor) -> Tensor:
        """Each step's h. The shapes are those of `unroll`."""
        return unroll(self._step, self.from_input(inputs), back, self.reach, 2 * self.size)[..., : self.size]

    def _step(self, from_input: Tensor, state: Tensor) -> Tensor:
        h, c = state.chunk(2, 1)
        i, f, g, o = torch.addmm(from_input, h, self.from_state.weight.T).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.contiguous().tanh()
        return torch.cat([o.sigmoid() * c.tanh(), c], 1)
