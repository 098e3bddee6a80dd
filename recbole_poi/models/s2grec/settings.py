"""S²GRec's settings. Their defaults and meanings are in `properties/model/S2GRec.yaml`."""

from pydantic import Field, PositiveInt, model_validator

from recbole_poi.models.candidates import LossSettings
from recbole_poi.settings.schema import Positive, Rate, Share, Weight


class Settings(LossSettings):
    embedding_size: PositiveInt
    n_layers: PositiveInt
    n_heads: PositiveInt
    initializer_range: Positive
    dropout_prob: Rate
    max_hops: PositiveInt
    contrastive_weight: Weight
    contrastive_temperature: Positive
    contrastive_batch_size: int = Field(ge=2)
    node_dropout_prob: Share
    node_insertion_prob: Share
    node_substitution_prob: Share
    correlated_places: PositiveInt
    graph_neighbours: PositiveInt
    spatial_radius_km: Positive
    walks_per_place: PositiveInt
    walk_length: int = Field(ge=2)
    walk_return_parameter: Positive
    walk_in_out_parameter: Positive
    use_pretraining: bool
    use_categories: bool
    use_graph_encodings: bool

    @model_validator(mode="after")
    def _heads_divide(self) -> Settings:
        if self.embedding_size % self.n_heads:
            raise ValueError(f"--n_heads={self.n_heads} must divide --embedding_size={self.embedding_size}.")
        return self
