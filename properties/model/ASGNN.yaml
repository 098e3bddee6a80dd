# docs/models/rivals.md describes the model. The authors' settings are in properties/paper.
embedding_size: 128              # of the places
MAX_ITEM_LIST_LENGTH: 48         # check-ins in a lane
lane_stride: 16                  # targets that share a lane
short_term_checkins: 2           # in the graph
attention_type: hierarchical     # or the ablations concat and short
initializer_range: 0.2           # standard deviation of the embeddings
dropout_prob: 0.3

loss_type: CE                    # or sampled_CE or BPR
train_batch_size: ~              # by the size of the data
learning_rate: 0.02
layer_rate: 0.15                 # times the learning rate, for all but the embeddings
learning_rate_decay: linear
weight_decay: 0.00003
epochs: 10
