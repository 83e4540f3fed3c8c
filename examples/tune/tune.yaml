train_path: examples/digits/train.csv
validation_path: examples/digits/test.csv
label: digit
epochs: 9
params:
  learning_rate: loguniform:1e-4,1e-1
  model: ["mlp:32", "mlp:32,32"]
  dropout: {quniform: [0, 0.3, 0.1]}
samples: 6
scheduler: asha
metric: val_accuracy
