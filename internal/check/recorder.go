package check

import (
	"io"
	"net/http"
)

// recorder is the client's transport. It keeps the last response as the broker sent it, since the client tolerates
// mistakes that the check must report.
type recorder struct {
	next http.RoundTripper
	// edit, if set, changes the headers of each request.
	edit func(http.Header)

	status int
	header http.Header
	body   []byte
}

func (rec *recorder) Write(p []byte) (int, error) {
	rec.body = append(rec.body, p...)
	return len(p), nil
}

func (rec *recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	// A broker may answer Chandler more fully than other platforms, and the check must see what those get.
	req = req.Clone(req.Context())
	if req.Header.Set("User-Agent", "chandler-check"); rec.edit != nil {
		rec.edit(req.Header)
	}
	rec.reset()
	resp, err := rec.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	rec.status, rec.header = resp.StatusCode, resp.Header
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.TeeReader(resp.Body, rec), resp.Body}
	return resp, nil
}

func (rec *recorder) reset() { rec.status, rec.header, rec.body = 0, nil, nil }
