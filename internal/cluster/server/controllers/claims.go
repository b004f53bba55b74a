package controllers

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"operon.dev/operon/internal/kube"
)

// addClaimBinder binds every claim, to a simulated volume unless it names one.
func (s *Set) addClaimBinder() {
	claims, volumes := s.Informers.Core().V1().PersistentVolumeClaims(), s.Informers.Core().V1().PersistentVolumes()
	s.Reconcile(claims.Informer(), func(ctx context.Context, name cache.ObjectName) error {
		claim, err := claims.Lister().PersistentVolumeClaims(name.Namespace).Get(name.Name)
		if err == nil {
			return s.bind(ctx, claim.DeepCopy())
		}
		for _, object := range volumes.Informer().GetStore().List() {
			volume := object.(*corev1.PersistentVolume)
			ref := volume.Spec.ClaimRef
			if volume.Annotations[kube.SimulatedAnnotation] == "true" && ref != nil && cache.NewObjectName(ref.Namespace, ref.Name) == name {
				if err := s.Client.CoreV1().PersistentVolumes().Delete(ctx, volume.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
					return err
				}
			}
		}
		return nil
	})
}

func (s *Set) bind(ctx context.Context, claim *corev1.PersistentVolumeClaim) (err error) {
	claims := s.Client.CoreV1().PersistentVolumeClaims(claim.Namespace)
	if claim.Status.Phase == corev1.ClaimBound || claim.DeletionTimestamp != nil {
		return nil
	}
	if claim.Spec.VolumeName == "" {
		claim.Spec.VolumeName = "pvc-" + string(claim.UID)
		if err := s.simulateVolume(ctx, claim); err != nil {
			return err
		}
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, kube.SimulatedAnnotation, "true")
		if claim, err = claims.Update(ctx, claim, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, AccessModes: claim.Spec.AccessModes, Capacity: claim.Spec.Resources.Requests}
	_, err = claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	return err
}

func (s *Set) simulateVolume(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	volumes := s.Client.CoreV1().PersistentVolumes()
	volume, err := volumes.Create(ctx, &corev1.PersistentVolume{
		Name: claim.Spec.VolumeName, Annotations: map[string]string{kube.SimulatedAnnotation: "true"},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      claim.Spec.Resources.Requests,
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			StorageClassName:              ptr.Deref(claim.Spec.StorageClassName, ""),
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			ClaimRef:                      &corev1.ObjectReference{Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource:        corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "simulated.operon.dev", VolumeHandle: string(claim.UID)}},
		},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	} else if err != nil {
		return err
	}
	volume.Status.Phase = corev1.VolumeBound
	_, err = volumes.UpdateStatus(ctx, volume, metav1.UpdateOptions{})
	return err
}
