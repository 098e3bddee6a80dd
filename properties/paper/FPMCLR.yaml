# FPMC-LR's settings as others report them, unverified, for --config_files.
embedding_size: 60
basket_hours: 6
region_km: 60                    # half the side of 3 × 3 cells of 40 km
loss_type: BPR
learning_rate: 0.001             # ours, as is the rest: their L2 of 0.03 is for each pair, and has no equal here
epochs: 30
layer_rate: 1.0
learning_rate_decay: 1.0
weight_decay: 0.0
dropout_prob: 0.0
