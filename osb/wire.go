package osb

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

const (
	headerVersion  = "X-Broker-API-Version"
	headerIdentity = "X-Broker-API-Request-Identity"
)

const (
	maxCatalogBytes   = 32 << 20
	maxBodyBytes      = 1 << 20
	maxParameterBytes = 256 << 10
	maxPlans          = 20_000
	maxDepth          = 100
	maxOperationChars = 10_000
	maxDescription    = 2048
	maxWarnings       = 50
)

// version is the minor number of a 2.x version of the API.
type version int

const (
	oldestVersion version = 11
	newestVersion version = 17
)

// The versions that introduced each feature.
const (
	sinceInstanceContext  version = 12
	sinceSchemas          version = 13
	sinceBindContext      version = 13
	sinceAsyncBindings    version = 14
	sinceFetch            version = 14
	sinceHarmless408      version = 14
	sinceUpdatedDashboard version = 14
	sinceMaintenance      version = 15
	sinceContextUpdates   version = 15
	sincePlanUpdateable   version = 15 // On a plan. A service has always had it.
	sincePollingDuration  version = 15
	sinceEndpoints        version = 15
	sinceRequestIdentity  version = 15
	sinceValidators       version = 16
	sinceFetchHints       version = 16
	sinceLabels           version = 16
	sinceExpiry           version = 16
	sinceDamage           version = 16
	sinceRotation         version = 17
	sinceAttributes       version = 17
	sinceFetchedDetails   version = 17 // A fetched instance's metadata and maintenance_info.
)

func (v version) String() string { return "2." + strconv.Itoa(int(v)) }

func parseVersion(s string) (version, bool) {
	minor, ok := strings.CutPrefix(strings.TrimSpace(s), "2.")
	n, err := strconv.ParseUint(minor, 10, 16)
	return version(n), ok && err == nil
}

// requestBody is the body of a provision, an update or a bind.
type requestBody struct {
	ServiceID        string          `json:"service_id"`
	PlanID           string          `json:"plan_id,omitempty"`
	OrganizationGUID string          `json:"organization_guid,omitempty"`
	SpaceGUID        string          `json:"space_guid,omitempty"`
	AppGUID          string          `json:"app_guid,omitempty"`
	BindResource     bindResource    `json:"bind_resource,omitzero"`
	PredecessorID    string          `json:"predecessor_binding_id,omitempty"`
	Context          json.RawMessage `json:"context,omitempty"`
	Parameters       json.RawMessage `json:"parameters,omitempty"`
	Maintenance      MaintenanceInfo `json:"maintenance_info,omitzero"`
	Previous         previousValues  `json:"previous_values,omitzero"`
}

type bindResource struct {
	AppGUID string `json:"app_guid,omitempty"`
	Route   string `json:"route,omitempty"`
}

type previousValues struct {
	PlanID      string          `json:"plan_id,omitempty"`
	Maintenance MaintenanceInfo `json:"maintenance_info,omitzero"`
}

// normalize leaves out a null context or parameters, and refuses those that no broker should be given.
func (b *requestBody) normalize() error {
	for _, field := range []struct {
		name  string
		value *json.RawMessage
	}{{"parameters", &b.Parameters}, {"context", &b.Context}} {
		raw := bytes.TrimSpace(*field.value)
		switch {
		case typeOf(raw) == jsonNull:
			*field.value = nil
		case len(raw) > maxParameterBytes:
			return Errorf(Refused, "%s is larger than the limit of %s", field.name, formatSize(maxParameterBytes))
		case tooDeep(raw, maxDepth):
			return Errorf(Refused, "%s is nested deeper than the limit of %d levels", field.name, maxDepth)
		case typeOf(raw) != jsonObject || !json.Valid(raw):
			return Errorf(Refused, "%s must be a JSON object", field.name)
		}
	}
	return nil
}

func formatSize(n int) string {
	if n >= 1<<20 {
		return fmt.Sprintf("%d MiB", n>>20)
	}
	return fmt.Sprintf("%d KiB", n>>10)
}

// encode writes JSON without HTML escapes, so that raw values pass through as they are.
func encode(v any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return bytes.TrimSpace(buf.Bytes()), err
}
