# Published figures on Foursquare New York, by the labels of the variants files. docs/results.md explains the letters.
nyc:
  columns: R@5, R@10, NDCG@10
  GSBPL: 0.477, 0.580, 0.362 (a)
  LSTM: 0.212, 0.274, 0.184 (a)
  ST-RNN: 0.237, 0.280, 0.208 (a)
  STGN: 0.261, 0.326, 0.241 (a)
  DeepMove: 0.291, 0.408, 0.255 (a)
  LSTPM: 0.337, 0.412, 0.278 (a)
  ASGNN: 0.348, 0.421, 0.280 (a)
  STAN: 0.401, 0.495, 0.321 (a)
  GeoSAN: 0.401, 0.527, – (b)
  PLSPL: 0.325, 0.395, – (c)
trajectory:
  columns: R@1, R@10, MRR
  FPMC-LR: 0.100, 0.297, 0.170 (d)
  LSTM: 0.131, 0.328, 0.186 (d)
  ST-RNN: 0.148, 0.362, 0.220 (d)
  STGN: 0.172, 0.412, 0.260 (d)
  PLSPL: 0.192, 0.452, 0.281 (d)
  STAN: 0.223, 0.573, 0.325 (d)
  GETNext: 0.244, 0.614, 0.362 (d)
  STHGCN: 0.263, 0.612, 0.380 (e)

# Table 3 of GSBPL's paper.
GSBPL-ablations:
  columns: NYC R@10
  GSBPL: "0.580"
  No self-supervision: "0.517"
  No graph: "0.295"
  No short-term popularity: "0.538"
  No short term: "0.524"
