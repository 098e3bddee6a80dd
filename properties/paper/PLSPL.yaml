# The settings of PLSPL's code, for --config_files.
embedding_size: 300
category_size: 100
user_size: 50
time_size: 20
hidden_size: 128
learning_rate: 0.001
train_batch_size: 640            # 32 chunks of 20
epochs: 25
MAX_ITEM_LIST_LENGTH: 260
lane_stride: 20
short_term_checkins: 20
layer_rate: 1.0
learning_rate_decay: 1.0
weight_decay: 0.0
dropout_prob: 0.0
