train_path: rows.csv
label: label
weights: base
lora: 2
quantize: "8"
learning_rate: 0.02
batch_size: 2
epochs: 3
