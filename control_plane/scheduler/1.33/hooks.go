package main

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

func (p *plugin) PreEnqueue(_ context.Context, pod *v1.Pod) *framework.Status {
	if p.arrivals.hold(pod) {
		return framework.NewStatus(framework.UnschedulableAndUnresolvable, stillArriving)
	}
	return nil
}

func (p *plugin) PreFilter(ctx context.Context, state *framework.CycleState, pod *v1.Pod) (*framework.PreFilterResult, *framework.Status) {
	if only, follows := p.turns.follows(pod); follows {
		return only, nil
	}
	return p.Coscheduling.PreFilter(ctx, state, pod)
}

func (p *plugin) PreScore(_ context.Context, _ *framework.CycleState, _ *v1.Pod, nodes []*framework.NodeInfo) *framework.Status {
	p.turns.fitting = names(nodes)
	return nil
}
