# What the operator does for each kind. `operon create api` adds an entry.
- group: web.example.com
  version: v1
  kind: Site
  chart: helm-charts/site
  # What a resource may have the operator make and look up outside its own namespace.
  allow:
    objects: []
    lookups: []
