# docs/models/rivals.md describes the model. The authors' settings are in properties/paper.
embedding_size: 96               # of the places
MAX_ITEM_LIST_LENGTH: 8          # the most check-ins in a basket
basket_hours: 1                  # the basket holds the check-ins this close to the latest
region_km: 40                    # places further from the latest check-in rank last
initializer_range: 0.1           # standard deviation of the embeddings
dropout_prob: 0.6

loss_type: CE                    # or sampled_CE or BPR
train_batch_size: ~              # by the size of the data
learning_rate: 0.015
layer_rate: 1.0                  # it has no layers
learning_rate_decay: linear
weight_decay: 0.00003
epochs: 8
