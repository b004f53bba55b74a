apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sites.web.example.com
spec:
  group: web.example.com
  names:
    kind: Site
    listKind: SiteList
    plural: sites
    singular: site
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.deployedRelease.revision
      name: Revision
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Site is one installation that the operator keeps as its spec
          says.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The values of the Helm chart site. A web server with one
              page.
            nullable: true
            properties:
              greeting:
                description: 'The text of the page. (default: "Hello from a Helm operator")'
                nullable: true
                type: string
              image:
                description: 'An image that has BusyBox''s httpd. (default: "docker.io/library/busybox:1.37")'
                nullable: true
                type: string
              ingress:
                description: The chart's value ingress.
                nullable: true
                properties:
                  enabled:
                    description: 'Whether to make an Ingress. (default: false)'
                    nullable: true
                    type: boolean
                  host:
                    description: 'The name under which it serves the page. (default:
                      "site.example.com")'
                    nullable: true
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              replicas:
                description: 'How many pods serve it. (default: 1)'
                nullable: true
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: What the operator has observed.
            properties:
              conditions:
                description: Initialized, Deployed and Ready, and ReleaseFailed or
                  Irreconcilable while there is a fault.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              deployedRelease:
                description: The Helm release.
                properties:
                  manifest:
                    description: Its objects, without the data of Secrets.
                    type: string
                  name:
                    description: Its name.
                    type: string
                  revision:
                    description: The revision that is deployed.
                    type: integer
                type: object
              observedGeneration:
                description: The generation of the spec that the conditions are about.
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
