apiVersion: web.example.com/v1
kind: Bulletin
metadata:
  name: bulletin-sample
spec:
  message: Hello
  replicas: 1
