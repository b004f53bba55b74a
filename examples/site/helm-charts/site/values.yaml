# The text of the page.
greeting: Hello from a Helm operator
# How many pods serve it.
replicas: 1
# An image that has BusyBox's httpd.
image: docker.io/library/busybox:1.37

ingress:
  # Whether to make an Ingress.
  enabled: false
  # The name under which it serves the page.
  host: site.example.com
