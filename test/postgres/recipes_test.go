package postgres

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/chandler-catalog/chandler/test/harness"
	"github.com/chandler-catalog/chandler/test/postgresserver"
)

// A cookbook runs the commands of docs/recipes.md, as a reader would whose namespace is the test's.
type cookbook struct {
	*rig
	env *harness.Env
	// commands are keyed by the heading above them.
	commands map[string]string
	// prelude sets up the shell, and defines the page's function.
	prelude string
}

func (r *rig) openCookbook(e *harness.Env) cookbook {
	r.t.Helper()
	page, err := os.ReadFile(harness.ProjectFile("docs/recipes.md"))
	r.ok(err)
	c := cookbook{rig: r, env: e, commands: map[string]string{}}
	for _, section := range regexp.MustCompile(`\n#+ `).Split(string(page), -1) {
		heading, _, _ := strings.Cut(section, "\n")
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
			c.commands[heading] += strings.ReplaceAll(block[1], "--class postgresql", "--class "+e.Namespace)
		}
	}
	kubeconfig, err := clientcmd.LoadFromFile(e.Kubeconfig)
	r.ok(err)
	kubeconfig.Contexts[kubeconfig.CurrentContext].Namespace = e.Namespace
	home := r.t.TempDir()
	r.ok(clientcmd.WriteToFile(*kubeconfig, filepath.Join(home, "kubeconfig")))
	r.ok(os.Symlink(harness.Binary(r.t), filepath.Join(home, "chandler")))
	function, _, _ := strings.Cut(c.commands["Connect"], "\n}\n")
	c.prelude = "set -e; cd '" + home + "'; export HOME=$PWD KUBECONFIG=$PWD/kubeconfig PATH=$PWD:'" + r.Programs + "':$PATH\n" + function + "\n}\n"
	return c
}

func (c cookbook) run(commands string) harness.Result {
	c.t.Helper()
	return c.env.Run(c.prelude+commands, "sh")
}

// follow runs a section's commands, and crosses it off.
func (c cookbook) follow(heading string) string {
	c.t.Helper()
	commands, ok := c.commands[heading]
	if !ok {
		c.t.Fatalf("the page has no commands under %q", heading)
	}
	delete(c.commands, heading)
	return c.run(commands).OK()
}

func TestTheRecipesKeepEveryRowAndGiveItToTheRightRole(t *testing.T) {
	t.Parallel()
	leaf, key, ca := newCertificate(t)
	r := newAdminOn(t, postgresserver.New(t, postgresserver.Options{Settings: []string{"ssl = on"}, Files: map[string][]byte{"server.crt": leaf, "server.key": key}}))
	caFile := r.file("ca.crt", string(ca))
	e, _ := r.offer(`
server: {sslmode: verify-full, certificatesFile: ` + caFile + `}
plans:
- {name: small, connectionLimit: 20, extensions: [citext]}
- {name: strict, connectionLimit: 20, extensions: [citext], createSchemas: false}`)
	c := r.openCookbook(e)
	connect := func(binding string) session {
		b := e.Binding(binding, "")
		e.WaitReady(b)
		return r.connect(e.Credentials(b)["uri"] + "&sslrootcert=" + caFile)
	}
	c.run(`chandler provision orders --class ` + e.Namespace + ` --plan small --params-json '{"extensions": ["citext"]}' --wait; chandler bind orders --wait`).OK()
	orders := connect("orders").must("CREATE TABLE items (id serial PRIMARY KEY, name citext)", "INSERT INTO items (name) VALUES ('Rope'), ('Tär')",
		"CREATE SCHEMA more", "CREATE VIEW more.names AS SELECT name FROM items", "COMMENT ON TABLE items IS 'for sale'")

	// wantTheData checks a database through new logins, after the one that restored it has gone.
	wantTheData := func(instance string) {
		t.Helper()
		c.run("for access in read-write read-only; do chandler bind " + instance + " --name " + instance + "-$access -p access=$access; done").OK()
		writer, reader := connect(instance+"-read-write"), connect(instance+"-read-only")
		e.Remove(e.Binding(instance, instance))
		reader.want("SELECT string_agg(name, ' ' ORDER BY name) FROM more.names", "Rope Tär").want("SELECT id FROM items WHERE name = 'ROPE'", "1")
		writer.want("SELECT string_agg(DISTINCT replace(pg_get_userbyid(relowner), current_database(), ''), ' ') FROM pg_class WHERE relname ~ '^(items|names)'", "_writer").
			want("SELECT nextval('items_id_seq')", "3").must("ALTER TABLE items ADD price int", "DROP SCHEMA more CASCADE")
	}

	c.run(c.commands["Connect"]).Fails("certificates")
	c.follow("If the Secret has `sslmode: verify-full` or `verify-ca`")
	if size := c.follow("Connect"); !regexp.MustCompile(`\d+ [kM]B`).MatchString(size) {
		t.Errorf("psql printed %s", size)
	}
	c.follow("Dump a database")
	c.follow("Restore a dump into a new database")
	wantTheData("restored")
	c.follow("Copy a database")
	wantTheData("preview")

	orders.must("DELETE FROM items", "INSERT INTO items (name) VALUES ('mistake')", "CREATE TABLE later AS SELECT 1 n")
	c.follow("Go back to a dump")
	orders.want("SELECT n FROM later", "1")

	// The page describes the rest in words: a read-only login, a plan that lets no tenant install extensions, and a broken pipe.
	const restore = "pg strict pg_restore --dbname '' --no-owner --no-acl --single-transaction"
	c.run(`chandler bind orders --name reports -p access=read-only --wait
		chandler provision strict --class ` + e.Namespace + ` --plan strict --params-json '{"extensions": ["citext"]}' --wait
		chandler bind strict --wait
		pg reports pg_dump --format custom --exclude-schema more --file plain.dump`).OK()
	c.run(restore + " plain.dump").Fails("must be owner of extension")
	c.run(restore + " --no-comments --clean --if-exists plain.dump").Fails("must be owner of extension")
	c.run("head -c $(($(wc -c <plain.dump) - 20)) plain.dump | " + restore + " --no-comments").Fails("end of file")
	strict := connect("strict").want("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'", "0")
	c.run(restore + " --no-comments plain.dump").OK()
	strict.want("SELECT id FROM items WHERE name = 'ROPE'", "1")

	wantTheData("orders")
	for heading := range c.commands {
		t.Errorf("the commands under %q were not run", heading)
	}
}
