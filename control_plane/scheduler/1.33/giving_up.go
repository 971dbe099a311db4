// This minor's Coscheduling lets a gang within 10% of complete keep its nodes until it times out.
// No back-off follows a timeout, so the gang takes them again and smaller work can starve.
// Later minors have podGroupRejectPercentage for this.
package main

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"sigs.k8s.io/scheduler-plugins/pkg/coscheduling"
	"sigs.k8s.io/scheduler-plugins/pkg/util"
)

func init() { newPlugin = newGivingUp }

type givingUp struct {
	*coscheduling.Coscheduling
	scheduler framework.Handle
}

func newGivingUp(ctx context.Context, arguments runtime.Object, scheduler framework.Handle) (framework.Plugin, error) {
	plugin, err := coscheduling.New(ctx, arguments, scheduler)
	if err != nil {
		return nil, err
	}
	return givingUp{plugin.(*coscheduling.Coscheduling), scheduler}, nil
}

// Once its reservations are gone the gang is far from complete, and the plugin turns it away.
func (g givingUp) PostFilter(ctx context.Context, state *framework.CycleState, pod *v1.Pod, nodes framework.NodeToStatusReader) (*framework.PostFilterResult, *framework.Status) {
	result, status := g.Coscheduling.PostFilter(ctx, state, pod, nodes)
	if spared := len(status.Reasons()) == 0; !spared {
		return result, status
	}
	for _, member := range g.waitingWith(pod) {
		g.Unreserve(ctx, state, member, member.Spec.NodeName)
	}
	return g.Coscheduling.PostFilter(ctx, state, pod, nodes)
}

// Without those that are already allowed to bind: their gang is complete.
func (g givingUp) waitingWith(pod *v1.Pod) (members []*v1.Pod) {
	gang := util.GetPodGroupFullName(pod)
	g.scheduler.IterateOverWaitingPods(func(other framework.WaitingPod) {
		if util.GetPodGroupFullName(other.GetPod()) == gang && len(other.GetPendingPlugins()) > 0 {
			members = append(members, other.GetPod())
		}
	})
	return members
}
