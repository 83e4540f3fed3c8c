tenants:
  - tenant_id: vision
    token_file: vision.token
    quota: {CPU: 64, GPU: 8, memory: 256GiB}
    max_jobs: 100
    weight: 3
    max_priority: 10
  - tenant_id: sales
    token_file: sales.token
    quota: {CPU: 8}
    declared_only: true
    paths: [/data/sales, "s3://sales/exports"]
