//go:build gateway

package gateway

// These are the fields of Kubernetes objects that the test reads. encoding/json matches their names
// without regard to case.

// workload is a Deployment or a Job.
type workload struct {
	Spec struct {
		Template struct{ Spec podSpec }
	}
}

type podSpec struct {
	ServiceAccountName string
	Containers         []container
	Volumes            []volume
}

type container struct {
	Name            string
	Image           string
	Command         []string
	Args            []string
	Env             []envVar
	Ports           []containerPort
	VolumeMounts    []volumeMount
	SecurityContext securityContext
	StartupProbe    *probe
	ReadinessProbe  *probe
	LivenessProbe   *probe
}

type envVar struct {
	Name      string
	Value     string
	ValueFrom *struct {
		FieldRef struct{ FieldPath string }
	}
}

type containerPort struct {
	Name          string
	ContainerPort int
}

type volumeMount struct {
	Name      string
	MountPath string
	ReadOnly  bool
}

type securityContext struct {
	RunAsUser              int
	RunAsGroup             int
	ReadOnlyRootFilesystem bool
}

type probe struct {
	HTTPGet struct {
		Path string
		Port int
	}
	TimeoutSeconds int
}

type volume struct {
	Name      string
	ConfigMap *struct{ Name string }
	Secret    *struct{ SecretName string }
	EmptyDir  *struct{}
}

type configMap struct{ Data map[string]string }

type secret struct{ Data map[string][]byte }
