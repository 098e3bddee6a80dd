# docs/models/rivals.md describes the model. The authors' settings are in properties/paper.
embedding_size: 96               # of the places
user_size: 64                    # of the users
category_size: 16                # of the categories
time_size: 16                    # of the times
inner_size: 256                  # of the feed-forward layers
MAX_ITEM_LIST_LENGTH: 16         # check-ins in a lane
lane_stride: 8                   # targets that share a lane
n_layers: 1
n_heads: 2
time_weight: 1                   # on the loss of the next time
own_moves: True                  # False leaves the user's own moves out of the transition attention
initializer_range: 0.1           # standard deviation of the embeddings
dropout_prob: 0.35

loss_type: CE                    # the only one
train_batch_size: ~              # by the size of the data
learning_rate: 0.02
layer_rate: 0.1                  # times the learning rate, for all but the embeddings
learning_rate_decay: linear
weight_decay: 0.000001
epochs: 7
