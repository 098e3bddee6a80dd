"""GeoSAN's geography encoder: a place's map tile, read as a sentence of overlapping runs of digits."""

import math

import torch
from torch import Tensor, nn

from recbole_poi.models.rivals.base import PlaceVectors
from recbole_poi.nn.attention import Encoder
from recbole_poi.nn.dropout import Dropout

LEVELS, RUN = 17, 6
NO_TILE = 4**LEVELS  # above every quadkey
_MOST_LATITUDE = 85.05


def quadkeys(degrees: Tensor) -> Tensor:
    """Each point's Web Mercator tile, as a number whose digits in base 4 are (bit of X) + 2·(bit of Y)."""
    sine = degrees[:, 0].clamp(-_MOST_LATITUDE, _MOST_LATITUDE).deg2rad().sin()
    shares = torch.stack([(degrees[:, 1] + 180) / 360, 0.5 - sine.atanh() / (2 * math.pi)])
    x, y = (shares * 2**LEVELS).long().clamp(0, 2**LEVELS - 1)
    level = torch.arange(LEVELS)
    return (((x[:, None] >> level & 1) + 2 * (y[:, None] >> level & 1)) << 2 * level).sum(1)


class TileEncoder(PlaceVectors):
    def __init__(self, size: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.token_embedding = nn.Embedding(4**RUN, size)
        self.positions = nn.Parameter(torch.zeros(LEVELS - RUN + 1, size))
        self.dropout, self.encoder = Dropout(dropout), Encoder(size, 1, size, layers, dropout)
        nn.init.xavier_normal_(self.token_embedding.weight)

    def forward(self, quadkey: Tensor) -> Tensor:
        """The mean over a tile's 12 tokens of Encoder(√d·e_token + position): [tiles] -> [tiles, d]."""
        shifts = 2 * torch.arange(LEVELS - RUN, -1, -1, device=quadkey.device)
        tokens = self.token_embedding((quadkey[:, None] >> shifts) % 4**RUN)
        return self.encoder(self.dropout(tokens * tokens.shape[2] ** 0.5 + self.positions)).mean(1)
