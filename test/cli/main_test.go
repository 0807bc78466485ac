// Package cli tests the chandler command as people and scripts use it. All tests run in parallel, on
// one cluster with one controller, so none may restart either or change what others see.
package cli

import (
	"testing"

	"github.com/chandler-catalog/chandler/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
