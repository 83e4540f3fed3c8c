train_path: /usr/share/datasets/fashion-mnist
validation_path: /usr/share/datasets/fashion-mnist
model: cnn
batch_size: 128
learning_rate: 0.002
schedule: cosine
epochs: 3
num_workers: 2
