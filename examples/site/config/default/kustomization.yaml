namespace: site-system
namePrefix: site-
resources:
- ../crd
- ../rbac
- ../manager
