package actions

import "github.com/chandler-catalog/chandler/internal/migrate"

// Migration returns the cluster, for a move from Service Catalog.
func (c *Client) Migration() migrate.Cluster {
	return migrate.Cluster{
		API: c.api, GlobalNamespace: c.globalNamespace,
		Explain: func(err error, do string) error { return explain(err, do, "a cluster administrator") },
	}
}
