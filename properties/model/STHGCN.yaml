# docs/models/rivals.md describes the model. The authors' settings are in properties/paper.
embedding_size: 32               # of each of a check-in's embeddings
time_size: 16                    # of the times
inner_size: 128                  # of the feed-forward layers
MAX_ITEM_LIST_LENGTH: 128        # check-ins in a lane
lane_stride: 8                   # targets that share a lane
n_heads: 2
trajectory_checkins: 8           # the most in a trajectory
own_neighbours: 24               # the user's earlier trajectories
neighbours_per_place: 2          # other users' trajectories, for each check-in
neighbour_checkins: 8            # the most that a neighbour gives
initializer_range: 0.3           # standard deviation of the embeddings
dropout_prob: 0.4

loss_type: CE                    # or sampled_CE or BPR
train_batch_size: ~              # by the size of the data
learning_rate: 0.01
layer_rate: 0.05                 # times the learning rate, for all but the embeddings
learning_rate_decay: linear
weight_decay: 0.00001
epochs: 14
