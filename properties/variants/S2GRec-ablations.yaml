# The paper's four ablations, for `compare --variants`.
S2GRec: {model: S2GRec}
No pretraining: {model: S2GRec, use_pretraining: False}
No categories: {model: S2GRec, use_categories: False}
Plain self-attention: {model: S2GRec, use_graph_encodings: False}
No self-supervision: {model: S2GRec, contrastive_weight: 0}
