# The models of the paper's Table 2, for `compare --variants`.
LSTM: {model: LSTM}
ST-RNN: {model: STRNN, epochs: 20}
STGN: {model: STGN}
DeepMove: {model: DeepMove}
LSTPM: {model: LSTPM}
ASGNN: {model: ASGNN}
STAN: {model: STAN}
GSBPL: {model: GSBPL, reference: True}
