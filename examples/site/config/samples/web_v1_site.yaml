apiVersion: web.example.com/v1
kind: Site
metadata:
  name: site-sample
spec:
  # The chart's defaults. What is left out here follows helm-charts/site/values.yaml.
  greeting: Hello from a Helm operator
  image: docker.io/library/busybox:1.37
  ingress:
    enabled: false
    host: site.example.com
  replicas: 1
