// Package e2e tests Chandler as its users meet it. All tests run in parallel, nearly all on one cluster
// with one controller, so none may restart either or change what others see.
package e2e

import (
	"testing"

	"github.com/chandler-catalog/chandler/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
