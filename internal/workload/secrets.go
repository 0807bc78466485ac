package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// secretsOf returns how a pod reads each Secret that it uses. If it reads one in several ways, a way that
// needs a restart wins.
func secretsOf(pod corev1.PodSpec) map[string]v1.SecretUse {
	uses := map[string]v1.SecretUse{}
	add := func(secret string, use v1.SecretUse) {
		if was := uses[secret]; was == "" || was == v1.SecretUseFiles {
			uses[secret] = use
		}
	}
	inVolume := map[string][]string{}
	for _, volume := range pod.Volumes {
		inVolume[volume.Name] = secretsIn(volume)
	}
	// A volume may be mounted many times, and is looked at once for each way.
	type mounted struct {
		volume string
		use    v1.SecretUse
	}
	seen := map[mounted]bool{}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				add(from.SecretKeyRef.Name, v1.SecretUseEnvironment)
			}
		}
		for _, from := range container.EnvFrom {
			if from.SecretRef != nil {
				add(from.SecretRef.Name, v1.SecretUseEnvironment)
			}
		}
		for _, mount := range container.VolumeMounts {
			m := mounted{mount.Name, v1.SecretUseFiles}
			if mount.SubPath != "" || mount.SubPathExpr != "" {
				m.use = v1.SecretUseSubPath
			}
			if seen[m] {
				continue
			}
			seen[m] = true
			for _, secret := range inVolume[m.volume] {
				add(secret, m.use)
			}
		}
	}
	return uses
}

func secretsIn(volume corev1.Volume) (names []string) {
	if volume.Secret != nil {
		return []string{volume.Secret.SecretName}
	}
	if volume.Projected != nil {
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				names = append(names, source.Secret.Name)
			}
		}
	}
	return names
}
