// Upstream's kube-scheduler, with upstream's Coscheduling plugin registered.
// It builds against the go.mod of each Kubernetes minor in the folders beside this file.
package main

import (
	"os"

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // also reports who leads
	_ "k8s.io/component-base/metrics/prometheus/version"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	_ "sigs.k8s.io/scheduler-plugins/apis/config/scheme" // or the plugin's arguments are refused
	"sigs.k8s.io/scheduler-plugins/pkg/coscheduling"
)

// A minor's folder may put a mended plugin here.
var newPlugin = coscheduling.New

func main() {
	plugin := app.WithPlugin(coscheduling.Name, attended(newPlugin))
	os.Exit(cli.Run(app.NewSchedulerCommand(plugin)))
}
