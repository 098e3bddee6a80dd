# LibCity's settings of its LSTM, for --config_files.
embedding_size: 500
hidden_size: 500
dropout_prob: 0.3
learning_rate: 0.001
epochs: 30                       # ours
layer_rate: 1.0
learning_rate_decay: 1.0
weight_decay: 0.0
