package rules

import (
	"fmt"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// SchemaAdvice is the way out for a user whose parameters the broker accepts, though its schema does not.
const SchemaAdvice = "if the broker accepts what its schema refuses, an operator can set spec.schemaValidation to Warn on the ServiceBroker"

// EnforcesSchemas reports whether parameters that break one of a plan's schemas are refused. If not, they are sent with a
// warning. It reads the plan's copy of the broker's spec.schemaValidation, since tenants cannot read brokers. The plan may be nil.
func EnforcesSchemas(plan *v1.ServicePlan) bool {
	return plan == nil || plan.Status.SchemaValidation != v1.SchemaValidationWarn
}

// JudgeSchemaFaults decides what the result of checking parameters against one of a plan's schemas means. It returns
// faults as the refusal if the plan enforces its schemas, and otherwise a warning to show. Nil faults give neither.
func JudgeSchemaFaults(plan *v1.ServicePlan, faults error) (warning string, refusal error) {
	if faults == nil || EnforcesSchemas(plan) {
		return "", faults
	}
	return fmt.Sprintf("the parameters do not fit the schema of plan %q, which is not enforced: %v", plan.Spec.Name, faults), nil
}
