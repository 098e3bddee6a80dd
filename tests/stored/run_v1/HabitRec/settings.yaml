model: HabitRec
dataset: village
data_path: atomic_v1
protocol: null
history_scope: all
target_time: false
user_inter_num_interval: null
item_inter_num_interval: null
benchmark_filename: null
eval_args:
  split: null
  group_by: user
  order: TO
  mode:
    valid: full
    test: full
seed: 2020
reproducibility: true
use_gpu: true
gpu_id: '0'
show_progress: false
refit: true
MAX_ITEM_LIST_LENGTH: 50
epochs: 2
train_batch_size: null
shuffle: true
matmul_precision: highest
learner: adam
learning_rate: 0.005
learning_rate_decay: 0.4
weight_decay: 0.0001
clip_grad_norm: null
train_neg_sample_args:
  distribution: uniform
  sample_num: 1
  alpha: 1.0
  dynamic: false
  candidate_num: 0
sampled_softmax_above: 10000
softmax_samples: 1024
eval_step: 1
stopping_step: 2
eval_batch_size: 512
metrics:
- recall
- ndcg
topk:
- 5
- 10
valid_metric: ndcg@10
tail_ratio: 0.1
embedding_size: 4
hidden_size: 4
dropout_prob: 0.3
recent_checkins: 2
