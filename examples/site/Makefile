# The targets and variables of an operator-sdk project. Each is one call of operon.
OPERON ?= operon

VERSION ?= 0.0.1
IMAGE_TAG_BASE ?= example.com/site
IMG ?= $(IMAGE_TAG_BASE):v$(VERSION)
BUNDLE_IMG ?= $(IMAGE_TAG_BASE)-bundle:v$(VERSION)
BUNDLE_IMGS ?= $(BUNDLE_IMG)
CATALOG_IMG ?= $(IMAGE_TAG_BASE)-catalog:v$(VERSION)
PLATFORMS ?= linux/amd64,linux/arm64
BUNDLE_METADATA_OPTS ?= $(CHANNELS:%=--channels=%) $(DEFAULT_CHANNEL:%=--default-channel=%)
BUNDLE_GEN_FLAGS ?= --version $(VERSION) $(BUNDLE_METADATA_OPTS) $(USE_IMAGE_DIGESTS:%=--use-image-digests=%)

.PHONY: generate manifests install run test docker-build docker-push docker-buildx deploy undeploy
.PHONY: bundle bundle-build bundle-push catalog-build catalog-push

generate manifests:
	$(OPERON) generate

install:
	$(OPERON) deploy --crds-only

run test undeploy:
	$(OPERON) $@

docker-build:
	$(OPERON) build --tag $(IMG)

docker-push:
	$(OPERON) push $(IMG)

docker-buildx:
	$(OPERON) build --tag $(IMG) --platform $(PLATFORMS) --push

deploy:
	$(OPERON) deploy --image $(IMG)

bundle:
	$(OPERON) generate bundle --image $(IMG) $(BUNDLE_GEN_FLAGS)

bundle-build:
	$(OPERON) bundle build bundle --tag $(BUNDLE_IMG)

bundle-push:
	$(OPERON) push $(BUNDLE_IMG)

catalog-build:
	$(OPERON) catalog index add --mode semver --bundles $(BUNDLE_IMGS) --tag $(CATALOG_IMG) $(CATALOG_BASE_IMG:%=--from-index=%)

catalog-push:
	$(OPERON) push $(CATALOG_IMG)
