OPERON ?= operon

VERSION ?= 0.0.1
IMAGE_TAG_BASE ?= example.com/memcached
IMG ?= $(IMAGE_TAG_BASE):v$(VERSION)
BUNDLE_IMG ?= $(IMAGE_TAG_BASE)-bundle:v$(VERSION)
BUNDLE_IMGS ?= $(BUNDLE_IMG)
CATALOG_IMG ?= $(IMAGE_TAG_BASE)-catalog:v$(VERSION)

.PHONY: generate manifests
generate manifests:
	$(OPERON) generate
