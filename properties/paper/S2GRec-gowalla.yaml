# S²GRec's published settings for Gowalla, for --config_files.
contrastive_weight: 0.4
node_dropout_prob: 0.1
train_batch_size: 32
learning_rate: 0.003
learning_rate_decay: 1.0
epochs: 30                       # the paper names none; early stopping decides
