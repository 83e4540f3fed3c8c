train_path: rows.csv
label: kind
model: mlp:4
batch_size: 8
epochs: 3
learning_rate: 0.05
seed: 1
max_categories: 2
