embedding_size: 48
initializer_range: 0.1
dropout_prob: 0.3
loss_type: sampled_CE
train_batch_size: null
learning_rate: 0.005
layer_rate: 1.0
learning_rate_decay: linear
weight_decay: 1.0e-05
epochs: 4
MAX_ITEM_LIST_LENGTH: 24
train_neg_sample_args:
  sample_num: 64
eval_step: 100
sampled_softmax_above: 0
softmax_samples: 128
