# docs/models/gsbpl.md says which values are the paper's.
embedding_size: 128              # d
n_heads: 1                       # K
initializer_range: 0.15          # standard deviation of the place embeddings
dropout_prob: 0.6                # before W_o
MAX_ITEM_LIST_LENGTH: 200        # check-ins in a graph
graph_stride: 8                  # training targets that share a graph; 1 is the paper's form

popularity_share: 0.5            # τ: popularity against nearness in an edge's weight
distance_floor: 0.01
popularity_floor: 0.01
edge_mask_ratio: 0.15            # ρₘ; 0 leaves inversion alone
edge_inversion_ratio: 0.1        # ρc; 0 leaves masking and bridging alone
contrastive_weight: 0.5          # λ₁; 0 turns the views and BGRL off
target_decay: 0.99               # β
short_term_days: 7
supervised_l2: 0.000005          # λ₂
self_supervised_l2: 0.0          # λ₃, on the graph encoder and the Converter

use_graph: True
use_short_term: True
use_short_term_popularity: True

loss_type: CE                    # or BPR
train_batch_size: ~              # by the size of the data
learning_rate: 0.011
pass_through_rate: 0.1           # times the learning rate, for the graph encoder, the Converter, W_V and W_o
learning_rate_decay: linear
epochs: 6
