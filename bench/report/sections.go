package main

import (
	"slices"
	"strings"
)

var largeInputs = map[string]string{"Project": "30 kinds", "CRD": "A CRD of 4 MB", "Chart": "200 templates", "Catalog": "10,000 bundles"}

// pairs returns a maker of rows for keys in which * stands for the tool.
func pairs(peer string) func(work, key string, goal target) row {
	return func(work, key string, goal target) row {
		return row{work, strings.Replace(key, "*", "operon", 1), strings.Replace(key, "*", peer, 1), goal}
	}
}

func alone(work, key string, goal target) row { return row{work, key, "", goal} }

var (
	sdk, controllerGen, opm = pairs("operator-sdk"), pairs("controller-gen"), pairs("opm")
	olm, helmOperator       = pairs("olm"), pairs("helm-operator")
	none                    target
)

var sections = []section{
	{"Writing an operator", "Peer", []row{
		sdk("`version`, beside operator-sdk", "Start/version/* s", atMost(0.04)),
		sdk("`--help`, beside operator-sdk", "Start/help/* s", atMost(0.04)),
		alone("`cluster up` until a pod can be created", "ClusterUp/first-start s", atMost(4)),
		alone("The same with data from before", "ClusterUp/restart s", atMost(4)),
		alone("`up` after an edit", "Up/edit s", atMost(9)),
		alone("The same on a real cluster", "real:Up/edit s", atMost(9)),
		alone("`up` with no edit", "Up/no-edit s", atMost(1)),
		alone("The same on a real cluster", "real:Up/no-edit s", atMost(1)),
		alone("A scaffolded operator from start to leading", "ScaffoldStart s", atMost(2)),
		controllerGen("`generate` after a controller edit, beside controller-gen", "Generate/controller-edit/* s", times(2)),
		controllerGen("The same after an edit of types", "Generate/types-edit/* s", times(2)),
		controllerGen("The same with no change", "Generate/no-change/* s", atMost(0.2)),
		{"`run`: save to reconciling, beside `go build`", "SaveToReconciling/operon-run s", "SaveToReconciling/go-build s", peerPlus("at most 1 s more", 0, 1)},
		{"Edit to pushed image, beside `go build -a`", "EditToPushedImage/operon s", "EditToPushedImage/go-build-a s", times(15)},
	}},
	{"Bundles", "operator-sdk", []row{
		sdk("Validate 1,008 bundles", "BundleValidateAll/* s", times(10)),
		sdk("Validate a small one", "BundleValidateOne/small/* s", times(1)),
		sdk("Validate a large one", "BundleValidateOne/large/* s", times(1)),
		sdk("Generate a small one", "BundleGenerate/small/* s", times(2)),
		sdk("Generate a large one", "BundleGenerate/large/* s", times(2)),
	}},
	{"Catalogs", "opm", slices.Concat(
		catalogRows("catalog", 10, 5), catalogRows("catalog-meta", 4, 2), catalogRows("catalog-yaml", 2, 2),
		[]row{
			opm("Ten times `catalog`: validate", "TenfoldCatalog/validate/* s", times(10)),
			opm("– peak memory", "TenfoldCatalog/validate/* peak-MB", times(5)),
			opm("– render", "TenfoldCatalog/render/* s", times(10)),
			opm("– serve to first answer", "TenfoldCatalog/serve/* s", times(10)),
			opm("– resident memory of the server", "TenfoldCatalog/serve/* resident-MB", times(2)),
		})},
	{"The lifecycle manager", "OLM", []row{
		olm("A catalog of one bundle to `READY`", "real:Manager/* s-catalog", times(20)),
		olm("– floor", "real:Manager/* s-floor-catalog", none),
		olm("The reference catalog to `READY`, cold", "real:Manager/* s-reference-catalog", times(5)),
		olm("Subscription to Deployment", "real:Manager/* s-deployment", times(10)),
		olm("– floor", "real:Manager/* s-floor-deployment", none),
		olm("Deployment available to `Succeeded`", "real:Manager/* s-available-to-succeeded", atMost(0.5)),
		olm("20 Subscriptions at once to `Succeeded`", "real:Manager/* s-crowd", times(8)),
		olm("– floor", "real:Manager/* s-floor-crowd", none),
		olm("Memory with one operator", "real:Manager/* MB-one-operator", times(4)),
		olm("Memory with 20 operators and 500 namespaces", "real:Manager/* MB-crowd", times(4)),
		olm("Writes in 20 idle seconds", "real:Manager/* idle-writes", atMost(0)),
		alone("The slowest resolution in the reference catalog", "ResolveAnyInstall slowest-ms", atMost(50)),
		alone("200 operators, 5,000 namespaces, simulated pods: to `Succeeded`", "ManagerAtScale/operators=200/namespaces=5000 s-to-succeeded", none),
		alone("– memory", "ManagerAtScale/operators=200/namespaces=5000 resident-MB", none),
		alone("Soak: the manager's own memory, early", "Soak manager-early-MB", none),
		alone("– late", "Soak manager-late-MB", none),
	}},
	{"Helm and Ansible operators", "Peer", slices.Concat(helmRows("200", "200"), helmRows("2,000", "2000"), []row{
		{"An Ansible reconcile, beside `ansible-playbook` alone", "AnsibleReconcile s/reconcile", "AnsibleReconcile s/playbook", peerPlus("at most 10% more", 0.1, 0)},
	})},
	{"The console", "Peer", slices.Concat(consoleRows("The reference catalog", "x1"), consoleRows("Ten times that", "x10"))},
}

func catalogRows(name string, speed, memory float64) []row {
	return []row{
		opm("`"+name+"`: validate", "CatalogValidate/"+name+"/* s", times(speed)),
		opm("– peak memory", "CatalogValidate/"+name+"/* peak-MB", times(memory)),
		opm("– render", "CatalogRender/"+name+"/* s", times(speed)),
		opm("– peak memory", "CatalogRender/"+name+"/* peak-MB", times(memory)),
		opm("– serve to first answer", "CatalogServe/"+name+"/no-cache/* s", times(10)),
		opm("– the same, when opm has a cache", "CatalogServe/"+name+"/cache/* s", times(4)),
		opm("– resident memory of the server", "CatalogServe/"+name+"/no-cache/* resident-MB", times(2)),
		opm("– `ListBundles`", "CatalogListBundles/"+name+"/* s", times(2)),
	}
}

func helmRows(words, size string) []row {
	key := "Helm/" + size + "/* "
	return []row{
		helmOperator(words+" resources to deployed, beside helm-operator", key+"s", times(3)),
		alone("– floor", "Helm/"+size+"/floor s", none),
		helmOperator("– CPU", key+"cpu-s", times(4)),
		helmOperator("– peak memory", key+"peak-MB", times(2)),
		helmOperator("– requests in a minute of rest", key+"rest-requests", times(100)),
		helmOperator("– CPU in that time", key+"rest-cpu-s", times(100)),
		alone("– repair of drift", "Helm/"+size+"/operon drift-s", atMost(1)),
	}
}

func consoleRows(words, size string) []row {
	key := "Console/reference-" + size + " "
	return []row{
		alone(words+": first page", key+"page-ms", atMost(300)),
		alone("– from starting the command to that page", key+"start-ms", none),
		alone("– search", key+"search-ms", atMost(50)),
		alone("– a change in the cluster to the screen", key+"change-ms", atMost(1000)),
	}
}
