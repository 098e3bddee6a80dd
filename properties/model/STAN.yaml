# docs/models/rivals.md describes the model. The authors' settings are in properties/paper.
embedding_size: 64               # of the places
MAX_ITEM_LIST_LENGTH: 12         # check-ins in a window
initializer_range: 0.1           # standard deviation of the embeddings
dropout_prob: 0.4

loss_type: CE                    # or sampled_CE or BPR
sampled_softmax_above: 0         # CE always draws its places, since each one is dear
softmax_samples: 256
train_batch_size: ~              # by the size of the data
learning_rate: 0.015
layer_rate: 0.2                  # times the learning rate, for all but the embeddings
learning_rate_decay: linear
weight_decay: 0.00001
epochs: 7
eval_step: 100                   # ranking all places costs more than an epoch, so only the last is evaluated
