# The settings of ASGNN's code, for --config_files.
embedding_size: 80
attention_type: short
initializer_range: 0.065         # that of a uniform draw within ±1/√80
learning_rate: 0.002
learning_rate_decay: 0.464       # they multiply it by 0.1 every 3 epochs
weight_decay: 0.00001
train_batch_size: 100
epochs: 30
layer_rate: 1.0
dropout_prob: 0.0
MAX_ITEM_LIST_LENGTH: 112        # ours, as is the next
short_term_checkins: 20
