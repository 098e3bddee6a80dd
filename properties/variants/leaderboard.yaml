# The whole field, for `compare --variants`. Valid stops RecBole's models well before their limit.
HabitRec: {model: HabitRec, reference: True}
S²GRec: {model: S2GRec, latex: 'S$^2$GRec'}
GSBPL: {model: GSBPL}

Popular: {model: Popular}
UserFrequency: {model: UserFrequency}
UserMarkov: {model: UserMarkov}

LSTM: {model: LSTM}
FPMC-LR: {model: FPMCLR}
ST-RNN: {model: STRNN}
STGN: {model: STGN}
ATST-LSTM: {model: ATSTLSTM}
DeepMove: {model: DeepMove}
LSTPM: {model: LSTPM}
Flashback: {model: Flashback}
PLSPL: {model: PLSPL}
STAN: {model: STAN}
GeoSAN: {model: GeoSAN}
ASGNN: {model: ASGNN}
SGRec: {model: SGRec}
GETNext: {model: GETNext}
STHGCN: {model: STHGCN}

RepeatNet: {model: RepeatNet, epochs: 100}
FOSSIL: {model: FOSSIL, epochs: 100}
GRU4Rec: {model: GRU4Rec, epochs: 100}
SASRec: {model: SASRec, epochs: 100}
