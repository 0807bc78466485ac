package e2e

import "testing"

func TestExposeCompletesTheShortNameOfAService(t *testing.T) {
	x := newExposed(t, "pg.databases.svc 5432")
	x.start()
	x.wantRoutes("orders ExternalName pg.databases.svc.cluster.local tcp-5432=5432")
	awaitWarnings(x.Env, x.binding)
}

func TestExposeSaysWhyANameThatNeedsASearchDomainWillNotResolve(t *testing.T) {
	x := newExposed(t, "pg 5432")
	x.start()
	awaitWarnings(x.Env, x.binding, "such as pg.NAMESPACE.svc")

	// A name that only ends in a namespace's may be a public one.
	x.moveTo("public." + x.Namespace + " 5432")
	awaitWarnings(x.Env, x.binding)

	x.theirs("pg", false)
	x.moveTo("pg." + x.Namespace + " 5432")
	awaitWarnings(x.Env, x.binding, "such as pg."+x.Namespace+".svc")
}
