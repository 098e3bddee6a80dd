# The models that the paper names in discussing its Table 2, for `compare --variants`.
FPMC-LR: {model: FPMCLR}
ST-RNN: {model: STRNN, epochs: 20}
ATST-LSTM: {model: ATSTLSTM}
LSTPM: {model: LSTPM}
GeoSAN: {model: GeoSAN, epochs: 40, stopping_step: 40}
SGRec: {model: SGRec}
S2GRec: {model: S2GRec, latex: 'S$^2$GRec', reference: True}
