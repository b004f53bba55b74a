namespace: memcached-system
namePrefix: memcached-
resources:
- ../crd
- ../rbac
- ../manager
