# What a catalog shows about the operator. A bundle adds the Deployment, permissions, CRDs and samples to it.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: site.v0.0.0
  annotations:
    capabilities: Basic Install
spec:
  displayName: Site
  description: The site operator.
  keywords:
  - site
  provider:
    name: example.com
  maturity: alpha
  version: 0.0.0
  minKubeVersion: 1.30.0
  installModes:
  - type: OwnNamespace
    supported: true
  - type: SingleNamespace
    supported: true
  - type: MultiNamespace
    supported: true
  - type: AllNamespaces
    supported: true
  install:
    strategy: deployment
