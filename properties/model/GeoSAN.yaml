# docs/models/rivals.md describes the model. The authors' settings are in properties/paper.
embedding_size: 64               # of the places
geography_size: 16               # of the quadkey n-grams
MAX_ITEM_LIST_LENGTH: 48         # check-ins in a lane
lane_stride: 16                  # targets that share a lane
n_layers: 2
geography_layers: 1
use_decoder: False               # the target-aware decoder; it needs weighted_BCE
near_negatives: 5                # for weighted_BCE
nearest_places: 2000             # among which they are drawn
negative_temperature: 1.0        # T
initializer_range: 0.02          # standard deviation of the embeddings
dropout_prob: 0.3

loss_type: CE                    # or weighted_BCE, the paper's
train_batch_size: ~              # by the size of the data
learning_rate: 0.005
layer_rate: 1.0                  # times the learning rate, for all but the embeddings
learning_rate_decay: linear
weight_decay: 0.00001
epochs: 10
