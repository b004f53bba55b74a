namespace: bulletin-system
namePrefix: bulletin-
resources:
- ../crd
- ../rbac
- ../manager
