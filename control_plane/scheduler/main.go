// Upstream's kube-scheduler, with upstream's Coscheduling plugin registered.
// It builds against the go.mod of each Kubernetes minor in the folders beside this file.
// A minor's folder may add files to this one, or replace those of the same name.
package main

import (
	"context"
	"os"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // also reports who leads
	_ "k8s.io/component-base/metrics/prometheus/version"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	_ "sigs.k8s.io/scheduler-plugins/apis/config/scheme" // or the plugin's arguments are refused
	"sigs.k8s.io/scheduler-plugins/pkg/coscheduling"
)

// Coscheduling, with what the other files add to it.
type plugin struct {
	*coscheduling.Coscheduling
	scheduler framework.Handle
	arrivals  *arrivals
	turns     *turns
}

func newPlugin(ctx context.Context, arguments runtime.Object, scheduler framework.Handle) (framework.Plugin, error) {
	all, err := attend(ctx, scheduler)
	if err != nil {
		return nil, err
	}
	arrivals, err := followArrivals(ctx, scheduler, all)
	if err != nil {
		return nil, err
	}
	upstream, err := coscheduling.New(ctx, arguments, scheduler)
	if err != nil {
		return nil, err
	}
	turns := &turns{scheduler: scheduler}
	pods := scheduler.SharedInformerFactory().Core().V1().Pods().Informer()
	_, err = pods.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: turns.podDeleted})
	return &plugin{upstream.(*coscheduling.Coscheduling), scheduler, arrivals, turns}, err
}

func main() {
	os.Exit(cli.Run(app.NewSchedulerCommand(app.WithPlugin(coscheduling.Name, newPlugin))))
}
