"""GSBPL's settings. Their defaults and meanings are in `properties/model/GSBPL.yaml`."""

from pydantic import PositiveInt, model_validator

from recbole_poi.models.candidates import LossSettings
from recbole_poi.settings.schema import Positive, Rate, Share, Weight


class Settings(LossSettings):
    embedding_size: PositiveInt
    n_heads: PositiveInt
    initializer_range: Positive
    dropout_prob: Rate
    popularity_share: Share
    distance_floor: Share
    popularity_floor: Share
    edge_mask_ratio: Rate
    edge_inversion_ratio: Rate
    contrastive_weight: Weight
    target_decay: Rate
    short_term_days: Positive
    supervised_l2: Weight
    self_supervised_l2: Weight
    pass_through_rate: Positive
    graph_stride: PositiveInt
    use_graph: bool
    use_short_term: bool
    use_short_term_popularity: bool

    @model_validator(mode="after")
    def _has_a_branch(self) -> Settings:
        if not (self.use_graph or self.use_short_term):
            raise ValueError("--use_graph and --use_short_term are both False. GSBPL needs one of them.")
        return self
