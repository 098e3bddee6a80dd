# The settings of LSTPM's code, for --config_files.
embedding_size: 500
hidden_size: 500
session_checkins: 16
learning_rate: 0.0001
weight_decay: 0.000001
clip_grad_norm: {max_norm: 5}
train_batch_size: 128            # our estimate of 32 sessions
epochs: 40
MAX_ITEM_LIST_LENGTH: 256
lane_stride: 32
layer_rate: 1.0
learning_rate_decay: 1.0
dropout_prob: 0.0
