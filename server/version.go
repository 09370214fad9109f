package server

import (
	"github.com/weir/weir/internal/api/buildinfo"
	"github.com/weir/weir/internal/store"
)

type versionInfo struct {
	Version       string `json:"version" doc:"The server's version of weir."`
	ProgramFormat int    `json:"program_format" doc:"The latest format that the server knows."`
	StoreFormat   int    `json:"store_format" doc:"The format that its store has been migrated to."`
	OldestFormat  int    `json:"oldest_format" doc:"The oldest format whose programs may still work on the store."`
}

func versionRoutes() []route {
	return []route{
		handle(route{
			pattern: "GET /v1/version",
			id:      "getVersion",
			tenants: ownJobs,
			summary: "Show the server's version, and the formats of its store",
		}, getVersion),
	}
}

func getVersion(c *call, _ *none) (versionInfo, error) {
	format, err := store.FormatOf(c.ctx, c.store)
	if err != nil {
		return versionInfo{}, err
	}
	return versionInfo{
		Version:       buildinfo.Version(),
		ProgramFormat: store.CurrentFormat,
		StoreFormat:   format.Version,
		OldestFormat:  format.Oldest,
	}, nil
}
