# The defaults of DeepMove's code, for --config_files.
embedding_size: 500
time_size: 10
hidden_size: 500
dropout_prob: 0.3
learning_rate: 0.0005            # they divide it by 10 on a plateau
weight_decay: 0.00001
clip_grad_norm: {max_norm: 5}
train_batch_size: 8              # about one session
epochs: 20
MAX_ITEM_LIST_LENGTH: 256
lane_stride: 32
layer_rate: 1.0
learning_rate_decay: 1.0
