train_path: examples/digits/train.csv
validation_path: examples/digits/test.csv
label: digit
model: trees
max_depth: 4
colsample_bynode: 0.2
epochs: 30
