package cli

import (
	"context"
	"crypto/tls"
	"log/slog"
	"os"
	"sync/atomic"

	"github.com/weir/weir/server"
)

// A certificate is a server's TLS certificate, as last loaded from its files.
type certificate struct {
	certFile, keyFile string
	current           atomic.Pointer[tls.Certificate]
}

// load reads the files again. If that fails, the current certificate stays in use.
func (c *certificate) load() error {
	loaded, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err == nil {
		c.current.Store(&loaded)
	}
	return err
}

// config returns a TLS configuration that always uses the current certificate. It returns nil if c is nil.
func (c *certificate) config() *tls.Config {
	if c == nil {
		return nil
	}
	return &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current.Load(), nil },
	}
}

// reloader reads a server's files again at each SIGHUP. The zero value does nothing.
type reloader struct {
	hangups     <-chan os.Signal
	tokenFile   string
	certificate *certificate // or nil
	accessLog   *accessLog   // or nil
}

func (r reloader) run(ctx context.Context, s *server.Server, log *slog.Logger) {
	for {
		select {
		case <-r.hangups:
		case <-ctx.Done():
			return
		}
		if r.tokenFile != "" {
			r.reloadTokens(s, log)
		}
		if r.certificate != nil {
			r.reloadCertificate(log)
		}
		if r.accessLog != nil {
			r.reopenAccessLog(log)
		}
		if r.tokenFile == "" && r.certificate == nil && r.accessLog == nil {
			log.Info("there is nothing to reload, as the server has no file of tokens and no certificate")
		}
	}
}

func (r reloader) reloadTokens(s *server.Server, log *slog.Logger) {
	tokens, err := readTokens(r.tokenFile)
	if err == nil {
		err = s.SetTokens(tokens)
	}
	if err != nil {
		log.Error("cannot reload the tokens; keeping the old ones", "error", err)
		return
	}
	log.Info("reloaded the tokens", "tokens", len(tokens))
}

func (r reloader) reopenAccessLog(log *slog.Logger) {
	err := r.accessLog.reopen()
	if err != nil {
		log.Error("cannot reopen the access log; keeping the old file", "error", err)
		return
	}
	log.Info("reopened the access log")
}

func (r reloader) reloadCertificate(log *slog.Logger) {
	err := r.certificate.load()
	if err != nil {
		log.Error("cannot reload the certificate; keeping the old one", "error", err)
		return
	}
	log.Info("reloaded the certificate")
}
