# docs/models/rivals.md describes the model. The authors' settings are in properties/paper.
embedding_size: 128              # of the places
MAX_ITEM_LIST_LENGTH: 48         # check-ins in a lane
lane_stride: 16                  # targets that share a lane
rnn_type: GRU                    # or RNN, the paper's, or LSTM
flashback_checkins: 20           # past states that are weighed
decay_per_day: 0.3               # α
decay_per_km: 3                  # β
initializer_range: 0.1           # standard deviation of the embeddings
dropout_prob: 0.5

loss_type: CE                    # or sampled_CE or BPR
train_batch_size: ~              # by the size of the data
learning_rate: 0.015
layer_rate: 0.5                  # times the learning rate, for all but the embeddings
learning_rate_decay: linear
weight_decay: 0.00003
epochs: 8
