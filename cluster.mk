# Kubernetes targets. Those that use kind need docker, kind, kubectl and helm on the PATH.

IMAGE ?= kubetune:dev
# A file of its own, so that nothing here can touch your current cluster.
KIND_KUBECONFIG := $(CURDIR)/.tools/kind.kubeconfig
ON_KIND := KUBECONFIG=$(KIND_KUBECONFIG)

.PHONY: crd kind-image kind-up kind-down test-cluster

crd: setup
	$(VENV)/bin/python -m kubetune_operator.crd > charts/kubetune/files/crd.yaml

kind-image: $(VENV)/.product
	mkdir -p .tools
	kind get clusters | grep -qx kubetune || $(ON_KIND) kind create cluster --name kubetune --wait 2m
	$(ON_KIND) kind export kubeconfig --name kubetune
	pins=$$($(VENV)/bin/python image/pins.py) && docker build --build-arg "PINS=$$pins" -t $(IMAGE) .
	kind load docker-image --name kubetune $(IMAGE)

kind-up: kind-image
	$(ON_KIND) helm upgrade --install kubetune charts/kubetune --namespace kubetune --create-namespace --wait \
		--set image.repository=$(word 1,$(subst :, ,$(IMAGE))),image.tag=$(word 2,$(subst :, ,$(IMAGE)))
	$(ON_KIND) kubectl apply -f examples/breast-cancer.yaml
	$(ON_KIND) kubectl wait --for=condition=Succeeded --timeout=5m tune/breast-cancer
	$(ON_KIND) kubectl get tune
	@echo "To go on: export $(ON_KIND)"

kind-down:
	$(ON_KIND) kind delete cluster --name kubetune

test-cluster: setup tools kind-image
	KUBETUNE_TEST_KUBECONFIG=$(KIND_KUBECONFIG) KUBETUNE_TEST_IMAGE=$(IMAGE) $(VENV)/bin/pytest tests/cluster
