# docs/models/rivals.md describes the model. The authors' settings are in properties/paper.
embedding_size: 128              # of the places
hidden_size: 96
MAX_ITEM_LIST_LENGTH: 64         # check-ins in a lane
lane_stride: 16                  # targets that share a lane
session_checkins: 8              # the most in a session, which is a local day
initializer_range: 0.1           # standard deviation of the embeddings
dropout_prob: 0.5

loss_type: CE                    # or sampled_CE or BPR
train_batch_size: ~              # by the size of the data
learning_rate: 0.02
layer_rate: 0.25                 # times the learning rate, for all but the embeddings
learning_rate_decay: linear
weight_decay: 0.00001
epochs: 12
