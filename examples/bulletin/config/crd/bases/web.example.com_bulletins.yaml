apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bulletins.web.example.com
spec:
  group: web.example.com
  names:
    kind: Bulletin
    listKind: BulletinList
    plural: bulletins
    singular: bulletin
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Successful")].status
      name: Successful
      type: string
    - jsonPath: .status.conditions[?(@.type=="Failure")].message
      name: Failure
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Bulletin is a message that is served over HTTP.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What is wanted.
            properties:
              image:
                description: An image that has BusyBox's httpd.
                type: string
              message:
                description: The text to serve.
                type: string
              replicas:
                description: How many pods serve it.
                minimum: 0
                type: integer
            type: object
          status:
            description: What the operator has observed.
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
