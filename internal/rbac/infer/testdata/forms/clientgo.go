package main

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/certificate/csr"
)

func clientGo(config *rest.Config) {
	var set kubernetes.Interface = kubernetes.NewForConfigOrDie(config)
	pods := set.CoreV1().Pods("")
	pods.Get(ctx, "", metav1.GetOptions{})                                                    // get pods
	pods.Watch(ctx, metav1.ListOptions{})                                                     // watch pods
	pods.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})                  // deletecollection pods
	pods.GetLogs("", nil)                                                                     // get pods/log
	pods.UpdateStatus(ctx, &corev1.Pod{}, metav1.UpdateOptions{})                             // update pods/status
	pods.Patch(ctx, "", types.MergePatchType, nil, metav1.PatchOptions{}, "resize")           // patch pods/resize
	pods.Patch(ctx, "", types.ApplyPatchType, nil, metav1.PatchOptions{})                     // create and patch pods
	set.PolicyV1().Evictions("").Evict(ctx, nil)                                              // create pods/eviction
	set.AppsV1().Deployments("").GetScale(ctx, "", metav1.GetOptions{})                       // get deployments/scale (apps)
	set.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, nil, metav1.CreateOptions{}) // create selfsubjectaccessreviews (authorization.k8s.io)
	set.Discovery().ServerVersion()
	set.CoreV1().RESTClient().Post().Resource("pods").Name("a").SubResource("exec").URL() // create pods/exec
	set.CoreV1().RESTClient().Get().AbsPath("/logs")                                      // unknown
	csr.WaitForCertificate(ctx, set, "", "")                                              // unknown

	informers.NewSharedInformerFactory(set, 0).Batch().V1().Jobs().Lister()        // list and watch jobs (batch)
	cache.NewListWatchFromClient(set.AppsV1().RESTClient(), "daemonsets", "", nil) // list and watch daemonsets (apps)
	_ = &resourcelock.LeaseLock{Client: set.CoordinationV1()}                      // create events; create, get and update leases (coordination.k8s.io)

	routes := schema.GroupVersionResource{Group: "route.openshift.io", Version: "v1", Resource: "routes"}
	anything := dynamic.NewForConfigOrDie(config)
	anything.Resource(routes).Namespace("a").List(ctx, metav1.ListOptions{})                                          // list routes (route.openshift.io)
	anything.Resource(corev1.SchemeGroupVersion.WithResource("nodes")).UpdateStatus(ctx, nil, metav1.UpdateOptions{}) // update nodes/status
	dynamicinformer.NewDynamicSharedInformerFactory(anything, 0).ForResource(routes)                                  // list and watch routes (route.openshift.io)
}
