# GSBPL's published settings for Gowalla, for --config_files.
popularity_share: 0.8
learning_rate: 0.002
learning_rate_decay: 1.0
