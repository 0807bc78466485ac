// Package version says which build of Chandler is running.
package version

import (
	"cmp"
	"runtime"
	"runtime/debug"
)

// release is set by the linker in make image and in a release.
var release string

// Info describes a build.
type Info struct {
	Version string `json:"version"`
	// Commit and Date are empty unless the build was made in a checkout. Date is the commit's.
	Commit   string `json:"commit,omitempty"`
	Date     string `json:"date,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// Get describes the running program. Without a release's name it falls back on what Go recorded.
func Get() Info {
	info := Info{Version: release, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if build, ok := debug.ReadBuildInfo(); ok {
		info.Version = cmp.Or(info.Version, build.Main.Version)
		for _, setting := range build.Settings {
			switch setting.Key {
			case "vcs.revision":
				info.Commit = setting.Value
			case "vcs.time":
				info.Date = setting.Value
			}
		}
	}
	info.Version = cmp.Or(info.Version, "(devel)")
	return info
}
