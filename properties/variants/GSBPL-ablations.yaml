# The paper's Table 3, and each augmentation alone (Fig. 5), for `compare --variants`.
GSBPL: {model: GSBPL}
No self-supervision: {model: GSBPL, contrastive_weight: 0}
No graph: {model: GSBPL, use_graph: False}
No short-term popularity: {model: GSBPL, use_short_term_popularity: False}
No short term: {model: GSBPL, use_short_term: False}
Masking and bridging alone: {model: GSBPL, edge_inversion_ratio: 0}
Inversion alone: {model: GSBPL, edge_mask_ratio: 0}
