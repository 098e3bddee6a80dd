# docs/models/habitrec.md describes the model.
embedding_size: 32               # of places, categories and times
hidden_size: 64                  # of the state and the revisit head
dropout_prob: 0.3                # on the embeddings that enter the state
id_dropout_prob: 0.5             # that training hides a place's own embedding
recent_checkins: 2               # that the state reads; the habit features read the whole history

train_batch_size: ~              # by the size of the data
learning_rate: 0.005
learning_rate_decay: linear
epochs: 2
eval_step: 2                     # ranking a large city costs more than an epoch
weight_decay: 0.0001
matmul_precision: highest        # its shapes change with every batch, which oneDNN handles badly
