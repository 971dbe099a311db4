// Where the scheduler calls what we add. These signatures change from one minor to the next.
package main

import (
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

func (p *plugin) PreEnqueue(_ context.Context, pod *v1.Pod) *fwk.Status {
	if p.arrivals.hold(pod) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, stillArriving)
	}
	return nil
}

func (p *plugin) PreFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) (*framework.PreFilterResult, *fwk.Status) {
	if only, follows := p.turns.follows(pod); follows {
		return only, nil
	}
	return p.Coscheduling.PreFilter(ctx, state, pod, nodes)
}

func (p *plugin) PreScore(_ context.Context, _ fwk.CycleState, _ *v1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	p.turns.fitting = names(nodes)
	return nil
}
