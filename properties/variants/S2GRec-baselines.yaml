# The models that the paper names in discussing its Table 2, for `compare --variants`.
FPMC-LR: {model: FPMCLR}
ST-RNN: {model: STRNN}
ATST-LSTM: {model: ATSTLSTM}
LSTPM: {model: LSTPM}
GeoSAN: {model: GeoSAN}
SGRec: {model: SGRec}
S2GRec: {model: S2GRec, latex: 'S$^2$GRec', reference: True}
