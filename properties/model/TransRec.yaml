# On top of RecBole's own settings for this model.
eval_batch_size: 32              # it scores through a tensor of batch × places × embedding_size
