resources:
- account.yaml
- extra.yaml
- role.yaml
