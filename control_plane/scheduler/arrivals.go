// Keeps a gang's pods out of the queue while the rest of them are still arriving.
//
// Coscheduling would try each one, go through all of its siblings, and write to it that it failed.
package main

import (
	"context"
	"maps"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
	"sigs.k8s.io/scheduler-plugins/pkg/util"
)

const (
	stillArriving = "the rest of its gang is still arriving"
	// A gang that gets no new pod for this long is tried after all, so that its pods say what it lacks.
	stalledAfter = 2 * time.Second
)

type arrival struct {
	missing int
	last    time.Time
}

type arrivals struct {
	scheduler framework.Handle
	all       gangs
	groups    client.Client
	lock      sync.Mutex
	byGang    map[string]arrival
}

func followArrivals(ctx context.Context, scheduler framework.Handle, all gangs) (*arrivals, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	groups, _, err := util.NewClientWithCachedReader(ctx, scheduler.KubeConfig(), scheme)
	if err != nil {
		return nil, err
	}
	a := &arrivals{scheduler: scheduler, all: all, groups: groups, byGang: map[string]arrival{}}
	go wait.UntilWithContext(ctx, a.releaseStalled, stalledAfter/2)
	pods := scheduler.SharedInformerFactory().Core().V1().Pods().Informer()
	_, err = pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(pod any) { a.arrived(ctx, pod.(*v1.Pod)) },
	})
	return a, err
}

func (a *arrivals) hold(pod *v1.Pod) bool {
	_, arriving := a.of(util.GetPodGroupFullName(pod))
	return arriving
}

func (a *arrivals) of(gang string) (arrival, bool) {
	a.lock.Lock()
	defer a.lock.Unlock()
	known, arriving := a.byGang[gang]
	return known, arriving
}

func (a *arrivals) arrived(ctx context.Context, pod *v1.Pod) {
	gang := util.GetPodGroupFullName(pod)
	if gang == "" || pod.Spec.NodeName != "" {
		return
	}
	known, _ := a.of(gang)
	missing := known.missing - 1
	if missing <= 0 { // only then are its pods counted
		var group v1alpha1.PodGroup
		key := client.ObjectKey{Namespace: pod.Namespace, Name: util.GetPodGroupLabel(pod)}
		if a.groups.Get(ctx, key, &group) == nil {
			missing = int(group.Spec.MinMember) - len(a.all.members(gang))
		}
	}
	if missing <= 0 {
		a.release(ctx, gang)
		return
	}
	a.lock.Lock()
	defer a.lock.Unlock()
	a.byGang[gang] = arrival{missing, time.Now()}
}

func (a *arrivals) releaseStalled(ctx context.Context) {
	a.lock.Lock()
	all := maps.Clone(a.byGang)
	a.lock.Unlock()
	for gang, known := range all {
		if time.Since(known.last) > stalledAfter {
			a.release(ctx, gang)
		}
	}
}

func (a *arrivals) release(ctx context.Context, gang string) {
	a.lock.Lock()
	_, held := a.byGang[gang]
	delete(a.byGang, gang)
	a.lock.Unlock()
	if held {
		wake(ctx, a.scheduler, unbound(a.all.members(gang)))
	}
}
