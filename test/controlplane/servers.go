package controlplane

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"

	"k8s.io/client-go/rest"
)

// The servers run in the control plane's folder, so these names are relative to it. etcd listens on sockets,
// which need no port and are closed to other users; older versions insist that their names look like host:port.
const (
	etcdData       = "etcd-data"
	etcdSocket     = "etcd:1"
	etcdPeerSocket = "etcd:2"
)

func (c *ControlPlane) startAll(ctx context.Context) error {
	if err := c.startEtcd(ctx); err != nil {
		return err
	}
	if err := c.startAPIServer(ctx); err != nil {
		return err
	}
	return c.startManager(ctx)
}

func (c *ControlPlane) startEtcd(ctx context.Context) (err error) {
	c.etcd, err = c.group.start(filepath.Join(c.binaries, "etcd"),
		"--data-dir="+etcdData,
		"--listen-client-urls=unix://"+etcdSocket,
		"--advertise-client-urls=unix://"+etcdSocket,
		"--listen-peer-urls=unix://"+etcdPeerSocket,
		"--initial-advertise-peer-urls=unix://"+etcdPeerSocket,
		"--initial-cluster=default=unix://"+etcdPeerSocket,
		"--enable-grpc-gateway=false",
		"--unsafe-no-fsync",
	)
	if err != nil {
		return err
	}
	// Once etcd listens, the API server's requests queue for it, so the two start side by side.
	return c.etcd.await(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(c.group.dir, etcdSocket))
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func (c *ControlPlane) startAPIServer(ctx context.Context) (err error) {
	c.apiServer, err = c.group.start(filepath.Join(c.binaries, "kube-apiserver"),
		"--etcd-servers=unix://"+etcdSocket,
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none",
		"--secure-port="+strconv.Itoa(c.port.number),
		"--tls-cert-file="+certFile,
		"--tls-private-key-file="+keyFile,
		"--token-auth-file="+tokenFile,
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+signingKeyFile,
		"--service-account-signing-key-file="+signingKeyFile,
		"--service-cluster-ip-range=10.96.0.0/16",
		// Nothing makes default service accounts here, and this plugin would refuse pods without them.
		"--disable-admission-plugins=ServiceAccount",
	)
	if err != nil {
		return err
	}
	return c.apiServer.await(ctx, func(ctx context.Context) error {
		if _, err := c.get(ctx, "/readyz"); err != nil {
			return err
		}
		_, err := c.get(ctx, "/api/v1/namespaces/kube-system")
		if err == nil {
			_, err = c.get(ctx, "/api/v1/namespaces/default")
		}
		return err
	})
}

func (c *ControlPlane) startManager(ctx context.Context) (err error) {
	c.manager, err = c.group.start(filepath.Join(c.binaries, "kube-controller-manager"),
		"--kubeconfig="+c.Kubeconfig,
		"--controllers=garbage-collector-controller,namespace-controller,clusterrole-aggregation-controller",
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=1000",
		"--kube-api-burst=1000",
	)
	if err != nil {
		return err
	}
	// The manager has no port. It shows that it works by passing the right to read pods from view, through edit, to admin.
	return c.manager.await(ctx, func(ctx context.Context) error {
		body, err := c.get(ctx, "/apis/rbac.authorization.k8s.io/v1/clusterroles/admin")
		if err != nil {
			return err
		}
		var role struct {
			Rules []struct{ Resources []string }
		}
		if err := json.Unmarshal(body, &role); err != nil {
			return err
		}
		for _, rule := range role.Rules {
			if slices.Contains(rule.Resources, "pods/log") {
				return nil
			}
		}
		return errors.New("the admin role is not aggregated")
	})
}

func (c *ControlPlane) get(ctx context.Context, path string) ([]byte, error) {
	client, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Config.Host+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return body, err
}
