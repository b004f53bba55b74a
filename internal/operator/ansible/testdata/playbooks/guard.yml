- hosts: localhost
  gather_facts: false
  tasks:
  - name: Wait for the marker
    when: leaving | default(false)
    kubernetes.core.k8s_info: {kind: ConfigMap, name: marker, namespace: "{{ ansible_operator_meta.namespace }}"}
    register: marker
    failed_when: not marker.resources
