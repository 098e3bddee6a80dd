# GSBPL's published settings for Gowalla, for --config_files.
embedding_size: 50
n_heads: 8
popularity_share: 0.8
learning_rate: 0.002
learning_rate_decay: 1.0
pass_through_rate: 1.0
epochs: 30
