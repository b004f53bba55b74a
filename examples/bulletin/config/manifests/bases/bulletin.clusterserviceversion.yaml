# What a catalog shows about the operator. A bundle adds the Deployment, permissions, CRDs and samples to it.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: bulletin.v0.0.0
  annotations:
    capabilities: Basic Install
spec:
  displayName: Bulletin
  description: Serves messages over HTTP.
  keywords:
  - bulletin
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
