# The settings of STAN's code, for --config_files.
embedding_size: 50
MAX_ITEM_LIST_LENGTH: 100
initializer_range: 1.0
loss_type: sampled_CE
train_neg_sample_args: {sample_num: 10}
learning_rate: 0.003
train_batch_size: 1
epochs: 100
eval_step: 1
layer_rate: 1.0
learning_rate_decay: 1.0
weight_decay: 0.0
dropout_prob: 0.0
