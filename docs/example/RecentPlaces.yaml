embedding_size: 32
learning_rate: 0.01
