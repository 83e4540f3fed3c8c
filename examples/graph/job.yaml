train_path: examples/graph/nodes.csv
edges: examples/graph/edges.csv
label: community
validation_fraction: 0.25
model: gnn:32
learning_rate: 0.01
