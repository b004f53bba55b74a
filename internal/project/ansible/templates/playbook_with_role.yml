- hosts: localhost
  gather_facts: false
  collections:
  - kubernetes.core
  - operator_sdk.util
  tasks:
  - ansible.builtin.import_role:
      name: NAME
