# What the operator does for each kind. `operon create api` adds an entry.
- group: web.example.com
  version: v1
  kind: Bulletin
  role: bulletin
  snakeCaseParameters: false
