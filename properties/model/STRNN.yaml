# docs/models/rivals.md describes the model. The authors' settings are in properties/paper.
embedding_size: 64               # of the places
MAX_ITEM_LIST_LENGTH: 16         # check-ins in a lane
lane_stride: 8                   # targets that share a lane
window_hours: 6                  # w
window_checkins: 3               # the most in a window
initializer_range: 0.1           # standard deviation of the embeddings
dropout_prob: 0.3

loss_type: sampled_CE            # or CE or BPR
train_neg_sample_args:
  sample_num: 200
sampled_softmax_above: 0         # CE always draws its places, since each one is dear
softmax_samples: 128
train_batch_size: ~              # by the size of the data
learning_rate: 0.02
layer_rate: 0.2                  # times the learning rate, for all but the embeddings
learning_rate_decay: linear
weight_decay: 0.00001
epochs: 10
eval_step: 100                   # ranking all places costs more than an epoch, so only the last is evaluated
