// Package postgres tests chandler broker postgres on a real PostgreSQL, as an admin that is no superuser.
// Most tests share one server, on which each has an admin of its own. CHANDLER_POSTGRES picks the version.
package postgres

import (
	"testing"

	"github.com/chandler-catalog/chandler/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
