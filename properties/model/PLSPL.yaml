# docs/models/rivals.md describes the model. The authors' settings are in properties/paper.
embedding_size: 64               # of the places
category_size: 16                # of the categories
user_size: 32                    # of the users
time_size: 9                     # of the times
hidden_size: 96
MAX_ITEM_LIST_LENGTH: 64         # check-ins in a lane
lane_stride: 16                  # targets that share a lane
short_term_checkins: 8           # that the two LSTMs read; 0 reads the whole lane
initializer_range: 0.1           # standard deviation of the embeddings
dropout_prob: 0.4

loss_type: CE                    # or sampled_CE or BPR
train_batch_size: ~              # by the size of the data
learning_rate: 0.02
layer_rate: 0.5                  # times the learning rate, for all but the embeddings
learning_rate_decay: linear
weight_decay: 0.00001
epochs: 8
