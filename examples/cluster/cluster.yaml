name: lab
head: 10.9.0.1
nodes:
  - 10.9.0.2
  - host: 10.9.0.3
    resources: {CPU: 1, ssd: 1}
ssh:
  identity_file: key
  known_hosts: known_hosts
provider:
  add: ./add-node "$GYRE_NODE_NAME" "$GYRE_JOIN"
  remove: ./remove-node "$GYRE_NODE_NAME"
  max_nodes: 2
  resources: {CPU: 4, memory: 16GiB}
  idle_timeout: 5m
