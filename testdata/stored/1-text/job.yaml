train_path: lines.txt
model: gpt:layers=1,width=4,context=3
optimizer: sgd
learning_rate: 0.1
batch_size: 4
epochs: 12
