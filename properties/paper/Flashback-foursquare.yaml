# Flashback's published settings for Foursquare, for --config_files.
embedding_size: 10
rnn_type: RNN
flashback_checkins: 20
decay_per_day: 0.1
decay_per_km: 0.9                # 100 per degree
initializer_range: 1.0
learning_rate: 0.01
learning_rate_decay: 0.923       # they multiply it by 0.2 every 20 epochs
train_batch_size: 20480          # 20 steps of 1,024 users
epochs: 100
MAX_ITEM_LIST_LENGTH: 60
lane_stride: 20
layer_rate: 1.0
weight_decay: 0.0
dropout_prob: 0.0
