package actions

import (
	"cmp"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/record"
)

// An InstanceLine is what a list shows of an instance.
type InstanceLine struct {
	Ref
	State State
	// Class and Plan are those in effect, or else those that the instance asks for.
	Class, Plan string
	// Upgrade is the version on offer, if there is one.
	Upgrade string
	Created time.Time
}

func instanceLineOf(instance *v1.ServiceInstance) InstanceLine {
	use := record.UseOf(instance)
	line := InstanceLine{
		Ref: RefOf(instance), State: StateOf(instance), Created: instance.CreationTimestamp.Time,
		Class: cmp.Or(use.Service.Name, instance.Spec.Class), Plan: cmp.Or(use.Plan.Name, instance.Spec.Plan),
	}
	if maintenance := instance.Status.Maintenance; maintenance != nil {
		line.Upgrade = maintenance.Available
	}
	return line
}
