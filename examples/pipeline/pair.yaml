model_name: pair
resources: {CPU: 0.25}
stages:
  - {name: net, model_path: runs/digits}
  - {name: trees, model_path: runs/trees, inputs: [request], max_replicas: 2}
  - {name: mean, function: average, inputs: [net, trees]}
