# STGN's published settings, for --config_files.
embedding_size: 128
hidden_size: 128
train_batch_size: 10
epochs: 100
learning_rate: 0.001             # ours
MAX_ITEM_LIST_LENGTH: 64
lane_stride: 32
layer_rate: 1.0
learning_rate_decay: 1.0
weight_decay: 0.0
dropout_prob: 0.0
