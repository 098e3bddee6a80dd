# SGRec's settings for Foursquare as a reader reports them, for --config_files.
embedding_size: 120
n_layers: 2                      # 3 on Gowalla
neighbour_share: 0.2
graph_neighbours: 8
neighbours_in_scoring: False
category_weight: 0.2
learning_rate: 0.005
weight_decay: 0.00002            # the gradient of their 0.00001·‖θ‖²
train_batch_size: 64
epochs: 30                       # ours
MAX_ITEM_LIST_LENGTH: 40
lane_stride: 20
layer_rate: 1.0
learning_rate_decay: 1.0
dropout_prob: 0.0
