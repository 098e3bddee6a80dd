# The settings of ATST-LSTM's paper and code, for --config_files.
embedding_size: 200
dropout_prob: 0.3
session_hours: 6
loss_type: BPR
train_neg_sample_args: {sample_num: 500}
learner: adagrad
learning_rate: 0.01
clip_grad_norm: {max_norm: 5}
train_batch_size: 30
epochs: 10
MAX_ITEM_LIST_LENGTH: 32
lane_stride: 16
layer_rate: 1.0
learning_rate_decay: 1.0
weight_decay: 0.0
