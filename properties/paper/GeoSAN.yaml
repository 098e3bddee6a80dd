# LibCity's settings of GeoSAN, with the paper's decoder, for --config_files.
embedding_size: 50
geography_size: 50
n_layers: 2
geography_layers: 2
use_decoder: True
dropout_prob: 0.5
loss_type: weighted_BCE
near_negatives: 5
nearest_places: 2000
negative_temperature: 1.0
learning_rate: 0.001
train_batch_size: 6400           # 64 sequences of 100
epochs: 50
MAX_ITEM_LIST_LENGTH: 100
lane_stride: 50
layer_rate: 1.0
learning_rate_decay: 1.0
weight_decay: 0.0
