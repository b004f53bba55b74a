# This runs when a resource changes, and when an object that it made is changed or deleted.
- name: Serve the message
  kubernetes.core.k8s:
    template: server.yaml.j2
    apply: true

- name: Say where it is served
  operator_sdk.util.k8s_status:
    api_version: web.example.com/v1
    kind: Bulletin
    name: "{{ ansible_operator_meta.name }}"
    namespace: "{{ ansible_operator_meta.namespace }}"
    status:
      url: http://{{ ansible_operator_meta.name }}.{{ ansible_operator_meta.namespace }}.svc
