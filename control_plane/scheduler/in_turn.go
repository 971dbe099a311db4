// Lets a gang's pods build on the work done for the one before, so that its cost grows with its size.
//
// For each pod, Coscheduling would go through all of its siblings, and the scheduler through ever
// more nodes as they fill.
package main

import (
	"slices"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"sigs.k8s.io/scheduler-plugins/pkg/util"
)

const (
	jobLabel = "kubespoke.io/job"
	// So many of a job's pods get the nodes that score best, such as those that have its image.
	scoredPods = 200
)

// Only the scheduling cycle, which takes one pod at a time, uses its plain fields.
type turns struct {
	scheduler framework.Handle
	previous  atomic.Pointer[v1.Pod]
	followers int
	fitting   []string
}

// Whether the pod before is of the same gang, and waits on a node for the rest. The gang has then
// passed Coscheduling's checks, and has not failed since. The result may name this pod's node.
func (t *turns) follows(pod *v1.Pod) (*framework.PreFilterResult, bool) {
	before := t.waitingSibling(pod)
	if before == nil {
		t.followers, t.fitting = 0, nil
		return nil, false
	}
	t.followers++
	t.fitting = slices.DeleteFunc(t.fitting, func(node string) bool { return node == before.Spec.NodeName })
	// A job's pods are alike and each takes a whole node, so what fitted one fits the next.
	if pod.Labels[jobLabel] == "" || t.followers < scoredPods || len(t.fitting) == 0 {
		return nil, true
	}
	return &framework.PreFilterResult{NodeNames: sets.New(t.fitting[0])}, true
}

func (t *turns) waitingSibling(pod *v1.Pod) *v1.Pod {
	before, gang := t.previous.Swap(pod), util.GetPodGroupFullName(pod)
	if before == nil || gang == "" || gang != util.GetPodGroupFullName(before) {
		return nil
	}
	if waiting := t.scheduler.GetWaitingPod(before.UID); waiting != nil {
		return waiting.GetPod()
	}
	return nil
}

// Its gang may now be too few.
func (t *turns) podDeleted(any) { t.previous.Store(nil) }

func names[Info interface{ Node() *v1.Node }](nodes []Info) (all []string) {
	for _, each := range nodes {
		all = append(all, each.Node().Name)
	}
	return all
}
