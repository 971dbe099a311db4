// This minor's Coscheduling lets a gang within 10% of complete keep its nodes until it times out.
// No back-off follows a timeout, so the gang takes them again and smaller work can starve.
// Later minors have podGroupRejectPercentage for this.
package main

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"sigs.k8s.io/scheduler-plugins/pkg/util"
)

// Once its reservations are gone the gang is far from complete, and the plugin turns it away.
func (p *plugin) PostFilter(ctx context.Context, state *framework.CycleState, pod *v1.Pod, nodes framework.NodeToStatusReader) (*framework.PostFilterResult, *framework.Status) {
	result, status := p.Coscheduling.PostFilter(ctx, state, pod, nodes)
	if spared := len(status.Reasons()) == 0; !spared {
		return result, status
	}
	for _, member := range p.waitingWith(pod) {
		p.Unreserve(ctx, state, member, member.Spec.NodeName)
	}
	return p.Coscheduling.PostFilter(ctx, state, pod, nodes)
}

// Without those that are already allowed to bind: their gang is complete.
func (p *plugin) waitingWith(pod *v1.Pod) (members []*v1.Pod) {
	gang := util.GetPodGroupFullName(pod)
	p.scheduler.IterateOverWaitingPods(func(other framework.WaitingPod) {
		if util.GetPodGroupFullName(other.GetPod()) == gang && len(other.GetPendingPlugins()) > 0 {
			members = append(members, other.GetPod())
		}
	})
	return members
}
