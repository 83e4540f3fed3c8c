train_path: images-idx3-ubyte
layers:
  - {type: conv2d, out: 2, kernel: 3, no_bias: true}
  - {type: batch_norm}
  - {type: flatten}
  - {type: linear}
crop: 1
flip: true
optimizer: sgd
learning_rate: 0.1
batch_size: 4
epochs: 12
