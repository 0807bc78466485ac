package postgres

import (
	"bytes"
	"cmp"
	"crypto/x509"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/parameters"
)

var (
	//go:embed default.yaml
	defaultConfig []byte
	//go:embed config.schema.json
	configSchema string
)

// idSpace is the UUID namespace for default ids. Platforms store the ids, so it must never change.
var idSpace = uuid.MustParse("3d0c6b1e-7f52-4c89-b6a4-58e1f09a27cd")

// cleanTemplate is the one database that no tenant can have put anything in, or be connected to.
const cleanTemplate = "template0"

// Config is the broker's service, plans and server address. [ParseConfig] returns one.
type Config struct {
	service  entry
	server   address
	template string
	plans    []plan
}

// entry is what a service and a plan have in common.
type entry struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Description string `json:"description"`
}

// address is how applications reach the server.
type address struct {
	Host         string `json:"host"`
	Port         uint16 `json:"port"`
	SSLMode      string `json:"sslmode"`
	Certificates string `json:"certificates"`
}

type plan struct {
	entry
	limits     limits
	extensions []string
}

// limits are stored with each instance, so that it keeps working if its plan is removed.
type limits struct {
	Connections     int   `json:"connections"`
	StatementMillis int64 `json:"statementMillis"`
	BindingSeconds  int64 `json:"bindingSeconds"`
	CreateSchemas   bool  `json:"createSchemas"`
}

type configFile struct {
	Version  int        `json:"version"`
	Service  entry      `json:"service"`
	Server   address    `json:"server"`
	Template string     `json:"template"`
	Plans    []planFile `json:"plans"`
}

type planFile struct {
	entry
	ConnectionLimit  int      `json:"connectionLimit"`
	StatementTimeout string   `json:"statementTimeout"`
	BindingLifetime  string   `json:"bindingLifetime"`
	CreateSchemas    *bool    `json:"createSchemas"`
	Extensions       []string `json:"extensions"`
}

// ParseConfig reads YAML or JSON. What it leaves out, even everything, takes its default.
func ParseConfig(data []byte) (Config, error) {
	file, err := readConfig(data)
	if err == nil && file.Plans == nil {
		var defaults configFile
		defaults, err = readConfig(defaultConfig)
		file.Plans = defaults.Plans
	}
	if err != nil {
		return Config{}, err
	}
	c := Config{service: file.Service, server: file.Server, template: cmp.Or(file.Template, cleanTemplate)}
	c.service.Name = cmp.Or(c.service.Name, "postgresql")
	c.service.ID = cmp.Or(c.service.ID, uuid.NewSHA1(idSpace, []byte(c.service.Name)).String())
	c.service.Description = cmp.Or(c.service.Description, "A PostgreSQL database of your own, on a shared server")
	if pem := c.server.Certificates; pem != "" && (strings.Contains(pem, "PRIVATE KEY") || !x509.NewCertPool().AppendCertsFromPEM([]byte(pem))) {
		return Config{}, errors.New("server.certificates goes to every tenant, and must hold PEM certificates and no key")
	}
	for _, written := range file.Plans {
		p, err := written.plan(c.service.ID)
		if err != nil {
			return Config{}, fmt.Errorf("plan %q: %w", written.Name, err)
		}
		if slices.ContainsFunc(c.plans, func(other plan) bool { return other.Name == p.Name || other.ID == p.ID }) {
			return Config{}, fmt.Errorf("plan %q has the name or id of an earlier plan; give it its own", p.Name)
		}
		c.plans = append(c.plans, p)
	}
	return c, nil
}

func readConfig(data []byte) (file configFile, err error) {
	set, err := parameters.Merge(nil, []parameters.Source{{Name: "it", Data: data, File: true}})
	if err != nil {
		return file, err
	}
	err = decode(plainNumbers(set.JSON()), configSchema, &file)
	return file, err
}

// plainNumbers rewrites 20.0 as 20. A JSON Schema accepts both as an integer, but encoding/json does not.
func plainNumbers(object json.RawMessage) json.RawMessage {
	var values map[string]any
	if json.Unmarshal(object, &values) == nil {
		if plain, err := json.Marshal(values); err == nil {
			return plain
		}
	}
	return object
}

// decode checks a JSON object against a schema, and sets the fields that it names.
func decode[T configFile | instanceParameters | bindingParameters](object json.RawMessage, schema string, into *T) error {
	if len(object) == 0 {
		return nil
	}
	if err := catalog.CheckParameters(schema, object, nil); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(object))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

func (f planFile) plan(serviceID string) (plan, error) {
	timeout, err := parseDuration("statementTimeout", f.StatementTimeout, time.Millisecond)
	if err != nil {
		return plan{}, err
	}
	lifetime, err := parseDuration("bindingLifetime", f.BindingLifetime, time.Second)
	if err != nil {
		return plan{}, err
	}
	p := plan{entry: f.entry, extensions: f.Extensions, limits: limits{
		Connections: f.ConnectionLimit, StatementMillis: timeout, BindingSeconds: lifetime,
		CreateSchemas: f.CreateSchemas == nil || *f.CreateSchemas,
	}}
	p.ID = cmp.Or(p.ID, uuid.NewSHA1(idSpace, []byte(serviceID+"/"+p.Name)).String())
	p.Description = cmp.Or(p.Description, fmt.Sprintf("A database with up to %d connections", f.ConnectionLimit))
	return p, nil
}

// parseDuration returns a count of units, which is zero for no text.
func parseDuration(field, text string, unit time.Duration) (int64, error) {
	if text == "" {
		return 0, nil
	}
	d, err := time.ParseDuration(text)
	if longest := math.MaxInt32 * unit; err != nil || d < unit || d > longest {
		return 0, fmt.Errorf("%s is %.40q; write a duration from %s to %dh, such as 90s or 12h, or leave it out", field, text, unit, longest/time.Hour)
	}
	return int64(d / unit), nil
}
