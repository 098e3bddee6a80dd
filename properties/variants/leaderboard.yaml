# The whole field, for `compare --variants`. Valid stops RecBole's models well before their limit.
# A rival departs from its defaults where that gains on valid.
HabitRec: {model: HabitRec, reference: True}
S²GRec: {model: S2GRec, latex: 'S$^2$GRec'}
GSBPL: {model: GSBPL}

Popular: {model: Popular}
UserFrequency: {model: UserFrequency}
UserMarkov: {model: UserMarkov}

LSTM: {model: LSTM}
FPMC-LR: {model: FPMCLR}
ST-RNN: {model: STRNN, epochs: 20}
STGN: {model: STGN}
ATST-LSTM: {model: ATSTLSTM}
DeepMove: {model: DeepMove}
LSTPM: {model: LSTPM}
Flashback: {model: Flashback}
PLSPL: {model: PLSPL}
STAN: {model: STAN}
GeoSAN: {model: GeoSAN, epochs: 40, stopping_step: 40}
ASGNN: {model: ASGNN}
SGRec: {model: SGRec}
GETNext: {model: GETNext, own_moves: False}
STHGCN: {model: STHGCN}

RepeatNet: {model: RepeatNet, epochs: 100}
FOSSIL: {model: FOSSIL, epochs: 100}
GRU4Rec: {model: GRU4Rec, epochs: 100}
SASRec: {model: SASRec, epochs: 100}
