//go:build unix

package cli

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"
)

// writeCertificate makes one for localhost, and returns a client that trusts no other.
func (s site) writeCertificate() *http.Client {
	s.Helper()
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		s.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	s.write("cert.pem", string(cert))
	s.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))

	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(cert)
	config := &tls.Config{RootCAs: trusted, ServerName: "localhost"}
	return &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true, ForceAttemptHTTP2: true}}
}

func TestSIGHUPReloadsTokensAndTheCertificate(t *testing.T) {
	const first, second = "the-first-secret-of-all", "the-second-secret-of-all"
	s := newSite(t)
	oldClient := s.writeCertificate()
	s.write("tokens", "\ufeff"+first+" read # the dashboard\r\n")
	server := s.serve("--tokens", "tokens", "--tls-cert", "cert.pem", "--tls-key", "key.pem")
	want := func(client *http.Client, secret string, status int) {
		t.Helper()
		req, _ := http.NewRequest(http.MethodGet, server.address()+"/v1/stats", nil)
		req.Header.Set("Authorization", "Bearer "+secret)
		reply, err := client.Do(req)
		if err != nil || reply.StatusCode != status || reply.Body.Close() != nil {
			t.Fatalf("got %v and %v, want %d", reply, err, status)
		}
	}
	want(oldClient, first, http.StatusOK)

	s.write("tokens", second+" read keys=acme\n")
	s.write("key.pem", "half written")
	server.signal(syscall.SIGHUP)
	server.says("cannot reload the certificate")
	server.says("tokens: line 1: word 3")
	want(oldClient, first, http.StatusOK)

	newClient := s.writeCertificate()
	s.write("tokens", second+" read\n")
	server.signal(syscall.SIGHUP)
	server.says("reloaded the certificate")
	want(newClient, first, http.StatusUnauthorized)
	want(newClient, second, http.StatusOK)
	if strings.Contains(server.String(), second) {
		t.Errorf("the log has a secret:\n%s", server)
	}
}

func TestAServerWithNothingToReloadOutlastsSIGHUP(t *testing.T) {
	s := newSite(t)
	server := s.serve()
	server.address()
	server.signal(syscall.SIGHUP)
	server.says("nothing to reload")
	server.signal(syscall.SIGTERM)
	server.exits(0)
}
