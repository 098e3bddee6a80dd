# ST-RNN's published settings, for --config_files.
embedding_size: 13
window_hours: 6
window_checkins: 8
loss_type: BPR
train_neg_sample_args: {sample_num: 1}
learning_rate: 0.001             # ours, as is the rest: the paper gives no rate for its SGD and its L2 of 0.01
epochs: 30
eval_step: 1
MAX_ITEM_LIST_LENGTH: 64
lane_stride: 32
layer_rate: 1.0
learning_rate_decay: 1.0
weight_decay: 0.0
dropout_prob: 0.0
