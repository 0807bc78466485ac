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
	capacity capacity
	// plainPasswords lets the server hash a login's password, for servers that refuse one that is already hashed.
	plainPasswords bool
	plans          []plan
}

// entry is what a service and a plan have in common.
type entry struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Description string `json:"description"`
}

// capacity is the most that the broker gives out. Zero means no limit.
type capacity struct {
	Connections connectionCapacity `json:"connections"`
	Databases   int                `json:"databases"`
}

// connectionCapacity limits the sum of the instances' connection limits.
type connectionCapacity int

// autoCapacity, written as "auto", follows the server's max_connections.
const autoCapacity connectionCapacity = -1

func (c *connectionCapacity) UnmarshalJSON(data []byte) error {
	if string(data) == `"auto"` {
		*c = autoCapacity
		return nil
	}
	return json.Unmarshal(data, (*int)(c))
}

// cost is one charge, in the form that the Open Service Broker API's conventions give a plan's metadata.
type cost struct {
	// Amount is keyed by currency.
	Amount map[string]float64 `json:"amount"`
	Unit   string             `json:"unit"`
}

type plan struct {
	entry
	limits     limits
	extensions []string
	costs      []cost
}

// limits are stored with each instance, so that it keeps working if its plan is removed.
type limits struct {
	Connections     int   `json:"connections"`
	StatementMillis int64 `json:"statementMillis"`
	BindingSeconds  int64 `json:"bindingSeconds"`
	CreateSchemas   bool  `json:"createSchemas"`
}

type configFile struct {
	Version        int        `json:"version"`
	Service        entry      `json:"service"`
	Server         address    `json:"server"`
	Template       string     `json:"template"`
	Capacity       capacity   `json:"capacity"`
	PlainPasswords bool       `json:"plainPasswords"`
	Plans          []planFile `json:"plans"`
}

type planFile struct {
	entry
	ConnectionLimit  int      `json:"connectionLimit"`
	StatementTimeout string   `json:"statementTimeout"`
	BindingLifetime  string   `json:"bindingLifetime"`
	CreateSchemas    *bool    `json:"createSchemas"`
	Extensions       []string `json:"extensions"`
	Costs            []cost   `json:"costs"`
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
	c := Config{service: file.Service, server: file.Server, template: cmp.Or(file.Template, cleanTemplate), capacity: file.Capacity, plainPasswords: file.PlainPasswords}
	c.service.Name = cmp.Or(c.service.Name, "postgresql")
	c.service.ID = cmp.Or(c.service.ID, uuid.NewSHA1(idSpace, []byte(c.service.Name)).String())
	c.service.Description = cmp.Or(c.service.Description, "A PostgreSQL database of your own, on a shared server")
	for _, written := range file.Plans {
		p, err := written.plan(c.service.ID)
		if err != nil {
			return Config{}, err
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
	object := plainNumbers(set.JSON())
	// The schema refuses most bad durations and certificates too, for tools that have nothing else, but it can only
	// quote a pattern. So the checks that can explain themselves come first.
	var unchecked configFile
	if json.Unmarshal(object, &unchecked) == nil {
		if err := unchecked.checkText(); err != nil {
			return file, err
		}
	}
	err = decode(object, configSchema, &file)
	return file, err
}

// checkText checks the fields whose text has a syntax of its own.
func (f configFile) checkText() error {
	for _, written := range f.Plans {
		if _, err := written.plan(""); err != nil {
			return err
		}
	}
	switch {
	case f.Server.Certificates == "":
		return nil
	case f.Server.CertificatesFile != "":
		return errors.New("server has both certificates and certificatesFile; remove one")
	}
	return checkCertificates("server.certificates", f.Server.Certificates)
}

func checkCertificates(field, pem string) error {
	if strings.Contains(pem, "PRIVATE KEY") || !x509.NewCertPool().AppendCertsFromPEM([]byte(pem)) {
		return fmt.Errorf("%s goes to every tenant, and must hold PEM certificates and no key", field)
	}
	return nil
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
	timeout, badTimeout := parseDuration("statementTimeout", f.StatementTimeout, time.Millisecond)
	lifetime, badLifetime := parseDuration("bindingLifetime", f.BindingLifetime, time.Second)
	if err := cmp.Or(badTimeout, badLifetime); err != nil {
		return plan{}, fmt.Errorf("plan %q: %w", f.Name, err)
	}
	p := plan{entry: f.entry, extensions: f.Extensions, costs: f.Costs, limits: limits{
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

// formatDuration is the inverse of parseDuration. It writes 720h, where Go would write 720h0m0s.
func formatDuration(count int64, unit time.Duration) string {
	if count == 0 {
		return ""
	}
	text := strings.Replace((time.Duration(count) * unit).String(), "m0s", "m", 1)
	return strings.Replace(text, "h0m", "h", 1)
}
