// Two things that Coscheduling lacks.
//
// It does not wake a gang that it turned away when nodes come free, so that gang would sleep
// until the queue's next flush. And no metric shows a gang that is partly bound.
package main

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"sigs.k8s.io/scheduler-plugins/pkg/util"
)

const (
	byGang    = "gang"
	wakeEvery = 2 * time.Second
	// Several back-offs long: a gang may be in one, or meet the reservations of another gang.
	wakeFor = 15 * time.Second
)

func attend(ctx context.Context, scheduler framework.Handle) (gangs, error) {
	core := scheduler.SharedInformerFactory().Core().V1()
	pods, nodes := core.Pods().Informer(), core.Nodes().Informer()
	all := gangs{pods.GetIndexer()}
	if err := pods.AddIndexers(cache.Indexers{byGang: gangOf}); err != nil {
		return all, err
	}
	legacyregistry.RawMustRegister(all)

	var ticksLeft atomic.Int64
	changed := func(any) { ticksLeft.Store(int64(wakeFor / wakeEvery)) }
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		if ticksLeft.Add(-1) >= 0 {
			wake(ctx, scheduler, all.toWake())
		}
	}, wakeEvery)

	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(pod any) {
			if util.GetPodGroupLabel(pod.(*v1.Pod)) != "" {
				changed(pod)
			}
		},
		DeleteFunc: changed,
	})
	if err != nil {
		return all, err
	}
	_, err = nodes.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: changed,
		UpdateFunc: func(before, after any) {
			if !equality.Semantic.DeepEqual(offer(before.(*v1.Node)), offer(after.(*v1.Node))) {
				changed(after)
			}
		},
	})
	return all, err
}

// What a node has for pods, without its heartbeats.
func offer(node *v1.Node) []any {
	return []any{node.Labels, node.Spec, node.Status.Allocatable}
}

func gangOf(object any) ([]string, error) {
	pod := object.(*v1.Pod)
	if name := util.GetPodGroupFullName(pod); name != "" && pod.DeletionTimestamp == nil {
		return []string{name}, nil
	}
	return nil, nil
}

type gangs struct{ pods cache.Indexer }

func (g gangs) members(name string) []any {
	members, _ := g.pods.ByIndex(byGang, name) // fails only for an unknown index
	return members
}

func (g gangs) each(visit func(name string, bound int, pending []*v1.Pod)) {
	for _, name := range g.pods.ListIndexFuncValues(byGang) {
		members := g.members(name)
		pending := unbound(members)
		visit(name, len(members)-len(pending), pending)
	}
}

func unbound(members []any) (pending []*v1.Pod) {
	for _, member := range members {
		if pod := member.(*v1.Pod); pod.Spec.NodeName == "" {
			pending = append(pending, pod)
		}
	}
	return pending
}

func (g gangs) toWake() (pods []*v1.Pod) {
	g.each(func(_ string, bound int, pending []*v1.Pod) {
		if bound == 0 && len(pending) > 1 {
			pending = pending[:1] // Coscheduling wakes the rest, once a gang's first pod fits
		}
		pods = append(pods, pending...)
	})
	return pods
}

func wake(ctx context.Context, scheduler framework.Handle, pods []*v1.Pod) {
	byUID := map[string]*v1.Pod{}
	for _, pod := range pods {
		byUID[string(pod.UID)] = pod
	}
	scheduler.Activate(klog.FromContext(ctx), byUID)
}

var (
	labels      = []string{"namespace", "gang"}
	boundPods   = prometheus.NewDesc("kubespoke_gang_bound_pods", "Pods with a node.", labels, nil)
	pendingPods = prometheus.NewDesc("kubespoke_gang_pending_pods", "Pods with none.", labels, nil)
)

func (gangs) Describe(out chan<- *prometheus.Desc) {
	out <- boundPods
	out <- pendingPods
}

func (g gangs) Collect(out chan<- prometheus.Metric) {
	g.each(func(key string, bound int, pending []*v1.Pod) {
		namespace, name, _ := cache.SplitMetaNamespaceKey(key)
		for metric, count := range map[*prometheus.Desc]int{boundPods: bound, pendingPods: len(pending)} {
			out <- prometheus.MustNewConstMetric(metric, prometheus.GaugeValue, float64(count), namespace, name)
		}
	})
}
