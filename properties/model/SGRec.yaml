# docs/models/rivals.md describes the model. The authors' settings are in properties/paper.
embedding_size: 96               # of the places
MAX_ITEM_LIST_LENGTH: 24         # check-ins in a lane
lane_stride: 8                   # targets that share a lane
n_layers: 1
short_term_checkins: 20          # in the graph
neighbour_share: 0.2             # of others' moves into a place, drawn as neighbours
graph_neighbours: 4              # the most for a check-in
neighbours_in_scoring: True      # False augments in training only
category_weight: 0.2             # η, on the next category
initializer_range: 0.3           # standard deviation of the embeddings
dropout_prob: 0.5

loss_type: CE                    # or sampled_CE or BPR
train_batch_size: ~              # by the size of the data
learning_rate: 0.02
layer_rate: 0.2                  # times the learning rate, for all but the embeddings
learning_rate_decay: linear
weight_decay: 0.00001
epochs: 7
