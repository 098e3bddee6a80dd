# The defaults that every model shares. A model's YAML, a config file and the command line override them, in that order.

# Data and task
data_path: dataset_atomic        # the folder of data sets
protocol: ~                      # per_user, temporal, trajectory, leave_one_out or given; ~ lets the data set choose
history_scope: all               # or train_and_trajectory, under the trajectory protocol
target_time: False               # True tells the model when the visit happens: another, easier task
user_inter_num_interval: ~       # check-ins per user, such as "[10,inf)"; ~ lets the data set choose
item_inter_num_interval: ~       # check-ins per place
benchmark_filename: ~            # [train, valid, test] reads D.train.inter, D.valid.inter and D.test.inter
eval_args:
  split: ~                       # {RS: [0.8, 0.1, 0.1]} or {LS: valid_and_test}, in place of `protocol`
  group_by: user                 # none splits the whole city by time
  order: TO
  mode: full                     # uni100 or pop100 rank each target among 100 sampled places

# RecBole's names: of the columns of atomic files made elsewhere, and of the fields of every data set and batch
USER_ID_FIELD: user_id
ITEM_ID_FIELD: item_id
TIME_FIELD: timestamp
ITEM_LIST_LENGTH_FIELD: item_length
LIST_SUFFIX: _list
NEG_PREFIX: neg_
field_separator: "\t"

# The run
seed: 2020
reproducibility: True            # deterministic cuDNN kernels
use_gpu: True                    # if there is one
gpu_id: "0"
cuda_graphs: True                # on a GPU, replay the training step of models that allow it
threads: ~                       # ~ is by the work; in `compare` and `tune` it is 1
show_progress: True
refit: False                     # afterwards train on all check-ins, for `recommend`

# Training
MAX_ITEM_LIST_LENGTH: 50         # the check-ins that a model sees; HabitRec and the counting baselines see all
epochs: 30
train_batch_size: 256            # targets; ~ is 1/200 of the train targets, from 32; beyond 512 it grows with their root, to 4096
shuffle: True
matmul_precision: medium         # torch's float32 setting, in training only; medium allows bfloat16 and TF32, highest neither
learner: adam                    # adam, adamw, sgd, adagrad or rmsprop
learning_rate: 0.003
learning_rate_decay: 1.0         # multiplies the rate after each epoch; `linear` lowers it at each step, to 0 at the end
weight_decay: 0.0
clip_grad_norm: ~                # such as {max_norm: 5}
train_neg_sample_args:           # for pairwise losses only
  distribution: uniform          # or popularity, counted in train
  sample_num: 1
  alpha: 1.0
sampled_softmax_above: 10000     # places; in a larger catalogue our models train on a sample of them
softmax_samples: 1024            # places drawn for each batch
eval_step: 1                     # epochs between evaluations on valid; the last epoch always has one
stopping_step: 2                 # evaluations without a gain that are tolerated, as in RecBole: the third stops

# Evaluation
eval_batch_size: 512             # targets; fewer where their scores would pass 32 MB
metrics: [Recall, NDCG]          # any of RecBole's ranking metrics; recall@1/5/10, ndcg@5/10 and mrr are always given
topk: [5, 10]
valid_metric: NDCG@10
tail_ratio: 0.1                  # for the metric TailPercentage
