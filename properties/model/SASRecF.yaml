# On top of RecBole's own settings for this model.
selected_features: [category]
