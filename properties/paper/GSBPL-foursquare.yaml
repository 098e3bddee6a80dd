# GSBPL's published settings for NYC and Tokyo, for --config_files.
popularity_share: 0.5
learning_rate: 0.002
learning_rate_decay: 1.0
