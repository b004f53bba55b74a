# Each key of the spec is a variable, spelled as in the resource. These hold where the spec is silent.
message: ""
replicas: 1
image: docker.io/library/busybox:1.37
