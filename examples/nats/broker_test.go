package nats

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

func TestManifestRegistersThisBroker(t *testing.T) {
	manifest, err := os.ReadFile("../broker.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{"url: http://" + BrokerAddress, "username: " + BrokerUsername, "password: " + BrokerPassword} {
		if !strings.Contains(string(manifest), line+"\n") {
			t.Errorf("broker.yaml lacks %q", line)
		}
	}
}

func TestBrokerGivesWorkingCredentialsOverHTTP(t *testing.T) {
	f := start(t)
	broker := f.p.Broker(nil).Handler
	put := func(path, password string, status int) []byte {
		t.Helper()
		body := fmt.Sprintf(`{"service_id":%q,"plan_id":%q,"organization_guid":"o","space_guid":"s"}`, serviceID, small.id)
		req := httptest.NewRequestWithContext(t.Context(), http.MethodPut, "/v2/service_instances/"+path, strings.NewReader(body))
		req.Header.Set("X-Broker-API-Version", "2.17")
		req.SetBasicAuth(BrokerUsername, password)
		reply := httptest.NewRecorder()
		broker.ServeHTTP(reply, req)
		if reply.Code != status {
			t.Fatalf("PUT %s: got %d %s, want %d", path, reply.Code, reply.Body, status)
		}
		return reply.Body.Bytes()
	}
	put("a", "wrong", http.StatusUnauthorized)
	put("a", BrokerPassword, http.StatusCreated)
	put("a", BrokerPassword, http.StatusOK)
	var bound struct{ Credentials credentials }
	f.ok(json.Unmarshal(put("a/service_bindings/1", BrokerPassword, http.StatusCreated), &bound))
	f.connect(bound.Credentials)
}
