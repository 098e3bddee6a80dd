# GSBPL's published settings for NYC and Tokyo, for --config_files.
embedding_size: 50
n_heads: 8
popularity_share: 0.5
learning_rate: 0.002
learning_rate_decay: 1.0
pass_through_rate: 1.0
epochs: 30
