package control_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/control"
	"github.com/chandler-catalog/chandler/osb"
)

// zone stands for a DNS server.
type zone map[string]string

// aliases keeps a name in the zone for the host of each binding. It goes into chandler.Options.Controls.
func aliases(z zone) control.Factory {
	return func(b control.Binding) control.Function {
		return &alias{zone: z, name: b.Object.Name + "." + b.Object.Namespace, reply: b.Reply}
	}
}

type alias struct {
	zone       zone
	name       string
	reply      osb.Binding
	have, want string
}

func (a *alias) Describe() string { return fmt.Sprintf("alias %q", a.name) }

func (a *alias) Sense(context.Context) error {
	var credentials struct{ Host string }
	if json.Unmarshal(a.reply.Credentials, &credentials) != nil || credentials.Host == "" {
		return errors.New("the credentials have no host")
	}
	a.have, a.want = a.zone[a.name], credentials.Host
	return nil
}

func (a *alias) Compare() bool { return a.have != a.want }

func (a *alias) Respond(context.Context) error {
	a.zone[a.name] = a.want
	return nil
}

func (a *alias) Cleanup(context.Context) (bool, error) {
	delete(a.zone, a.name)
	return true, nil
}

// Take a control function through a binding's life, as the controller does. A test of your own can do the same.
func Example() {
	ctx, dns := context.Background(), zone{}
	factory := aliases(dns)
	binding := control.Binding{Object: &v1.ServiceBinding{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "orders"}}}

	fmt.Println(control.Run(ctx, factory(binding)))

	binding.Reply.Credentials = json.RawMessage(`{"host": "db-7.example.com"}`)
	fmt.Println(control.Run(ctx, factory(binding)), dns)

	waitingFor, err := control.Cleanup(ctx, factory(binding))
	fmt.Printf("%q %v %v\n", waitingFor, err, dns)
	// Output:
	// alias "orders.shop": the credentials have no host
	// <nil> map[orders.shop:db-7.example.com]
	// "" <nil> map[]
}
