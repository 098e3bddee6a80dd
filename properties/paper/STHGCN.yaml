# The settings of STHGCN's code for NYC, for --config_files.
embedding_size: 128
time_size: 640
n_heads: 4
inner_size: 768
dropout_prob: 0.1
learning_rate: 0.0001
learning_rate_decay: 0.72        # they divide it by 10 after about 7, 10 and 16 epochs
train_batch_size: 64
epochs: 20
MAX_ITEM_LIST_LENGTH: 512        # ours, as are the caps below
lane_stride: 32
trajectory_checkins: 64
own_neighbours: 64
neighbours_per_place: 4
neighbour_checkins: 16
layer_rate: 1.0
weight_decay: 0.0
