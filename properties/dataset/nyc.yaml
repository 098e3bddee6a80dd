# The usual setting for this public data set. It does not apply to data that brings its own split.
protocol: per_user
user_inter_num_interval: "[10,inf)"
item_inter_num_interval: "[10,inf)"
