# The collections that go into the image. operator_sdk.util is built into the runtime.
collections:
- name: kubernetes.core
  version: ">=2.4.0"
