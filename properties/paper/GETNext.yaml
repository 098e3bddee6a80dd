# The settings of GETNext's code, for --config_files.
embedding_size: 128
user_size: 128
category_size: 32
time_size: 32
n_layers: 2
n_heads: 2
inner_size: 1024
dropout_prob: 0.3
time_weight: 10.0
own_moves: True
learning_rate: 0.001             # they divide it by 10 on a plateau
weight_decay: 0.0005
train_batch_size: 130            # about 20 trajectories
epochs: 200
stopping_step: 10
MAX_ITEM_LIST_LENGTH: 64
lane_stride: 32
layer_rate: 1.0
learning_rate_decay: 1.0
