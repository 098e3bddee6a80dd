# On top of RecBole's own settings for this model.
item_attribute: category
pretrain_epochs: 2               # RecBole's 500 would take days on a CPU
