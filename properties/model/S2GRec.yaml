# docs/models/s2grec.md says which values are the paper's.
embedding_size: 160              # d
n_layers: 1
n_heads: 1
initializer_range: 0.1           # standard deviation of the place embeddings
dropout_prob: 0.5                # on the readout
MAX_ITEM_LIST_LENGTH: 50         # T: check-ins in a local graph
max_hops: 3                      # longer paths share one bias, and have no category bias

contrastive_weight: 0.4          # λ; 0 turns self-supervision off
contrastive_temperature: 0.2
contrastive_batch_size: 64       # histories of each batch that get two views
node_dropout_prob: 0.3           # β
node_insertion_prob: 0.2
node_substitution_prob: 0.2
correlated_places: 3             # from each global graph, for insertion and substitution

graph_neighbours: 16             # of each place in each global graph
spatial_radius_km: 2.0
walks_per_place: 5
walk_length: 16
walk_return_parameter: 1.0       # p
walk_in_out_parameter: 0.5       # q

use_pretraining: True
use_categories: True
use_graph_encodings: True        # False is plain self-attention over the check-ins

loss_type: CE                    # or BPR
train_batch_size: ~              # by the size of the data
learning_rate: 0.0035
learning_rate_decay: linear
epochs: 5
weight_decay: 0.00005            # 2γ
