package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9/logging"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/api/problem"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/storeurl"
	"github.com/weir/weir/store/memory"
	"github.com/weir/weir/store/postgres"
	"github.com/weir/weir/store/redis"
	"github.com/weir/weir/store/remote"
	"github.com/weir/weir/store/sqlite"
)

const defaultStore = "weir.db"

// location returns the store's path or URL. It may hold a password, so check it before printing it.
func (a *app) location() string {
	given := a.store
	if given == "" {
		var isSet bool
		given, isSet = os.LookupEnv("WEIR_STORE")
		if !isSet {
			return defaultStore
		}
	}
	if _, err := os.Stat(given); err == nil { // the name of an existing file is used as it is, however odd
		return given
	}
	location := storeurl.Clean(given)
	inHome, hasTilde := strings.CutPrefix(location, "~/")
	if home, err := os.UserHomeDir(); hasTilde && err == nil {
		return filepath.Join(home, inHome)
	}
	return location
}

func isURL(location string) bool { return storeurl.Scheme(location) != "" }

func isPostgres(location string) bool {
	return slices.Contains([]string{"postgres", "postgresql", "jdbc:postgresql"}, storeurl.Scheme(location))
}

func isRedis(location string) bool {
	return slices.Contains([]string{"redis", "rediss"}, storeurl.Scheme(location))
}

// checkFileLocation refuses a location that is probably not meant as the path of a SQLite file.
func checkFileLocation(location string) error {
	if location == "" {
		return usagef("--store or WEIR_STORE is empty; name a store, or unset the variable to use %s", defaultStore)
	}
	if err := storeurl.CheckPath(location); err != nil {
		return usagef("cannot use --store or WEIR_STORE: %w", err)
	}
	return nil
}

// openStore opens the store at location, and creates it if it is missing.
func openStore(ctx context.Context, location string) (weir.Store, error) {
	scheme := storeurl.Scheme(location)
	// For sqlite: and file: URLs, checkFileLocation gives better advice than "not supported".
	meantAsFile := scheme == "" || scheme == "file" || strings.HasPrefix(scheme, "sqlite")
	switch {
	case isPostgres(location):
		return postgres.Open(ctx, location)
	case isRedis(location):
		logging.Disable() // the client would repeat on standard error what weir reports
		return redis.Open(ctx, location)
	case scheme == "http" || scheme == "https":
		return openRemote(ctx, location)
	case location == withheldStore:
		return nil, errStoreWithheld
	case !meantAsFile:
		return nil, usagef("a %s:// store is not supported by this version of weir; "+
			"give --store or WEIR_STORE a postgres://, redis:// or http:// URL, or the path of a SQLite file", scheme)
	}
	if err := checkFileLocation(location); err != nil {
		return nil, err
	}
	return sqlite.Open(ctx, location)
}

func openRemote(ctx context.Context, url string) (weir.Store, error) {
	s, err := remote.Open(ctx, url, remote.Token(os.Getenv("WEIR_TOKEN")))
	if p, ok := errors.AsType[*problem.Problem](err); ok && p.Status == http.StatusUnauthorized {
		err = fmt.Errorf("%w\nthis command takes the secret from WEIR_TOKEN", err)
	}
	return s, err
}

// openExisting is like [openStore], but returns nil for a missing SQLite or PostgreSQL store and does not create it.
// It opens a SQLite file read-only if the file cannot be written.
func openExisting(ctx context.Context, location string) (weir.Store, error) {
	switch {
	case isPostgres(location):
		s, err := postgres.Open(ctx, location, postgres.NoMigrate())
		if errors.Is(err, store.ErrNoStore) {
			return nil, nil
		}
		if !errors.Is(err, store.ErrOlderFormat) {
			return s, err
		}
	case !isURL(location):
		if err := checkFileLocation(location); err != nil {
			return nil, err
		}
		if lacksStore(ctx, location) {
			return nil, nil
		}
	}
	s, err := openStore(ctx, location)
	unwritable := errors.Is(err, store.ErrNoSpace) || errors.Is(err, store.ErrReadOnly)
	if !unwritable || isURL(location) {
		return s, err
	}
	s, readErr := sqlite.OpenReadOnly(ctx, location)
	if readErr != nil {
		return nil, errors.Join(err, readErr)
	}
	return s, nil
}

// lacksStore reports whether a file is missing, or is a database without weir's tables.
// Opening such a file for writing would create the tables.
func lacksStore(ctx context.Context, path string) bool {
	s, err := sqlite.OpenReadOnly(ctx, path)
	if err == nil {
		_ = s.Close() // it has written nothing
	}
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, store.ErrNoStore)
}

// withStore calls f with the store, which it creates if it is missing.
func (a *app) withStore(ctx context.Context, f func(weir.Store) error) error {
	s, err := openStore(ctx, a.location())
	if err != nil {
		return err
	}
	return useAndClose(s, f)
}

// withExistingStore calls f with the store. If the store is missing, it says so and calls f with an empty scratch
// store.
func (a *app) withExistingStore(ctx context.Context, f func(weir.Store) error) error {
	s, err := openExisting(ctx, a.location())
	switch {
	case err != nil:
		return err
	case s != nil:
		return useAndClose(s, f)
	}
	where := a.location()
	if isURL(where) {
		where = "that URL"
	}
	a.console.say("there is no store at %s; 'weir add' creates one, and --store or WEIR_STORE names another", where)
	return withScratchStore(f)
}

// useAndClose calls f and then closes s. It returns the first error.
func useAndClose(s weir.Store, f func(weir.Store) error) error {
	err := f(s)
	closeErr := s.Close()
	return cmp.Or(err, closeErr)
}

// withScratchStore calls f with an empty store that is then thrown away.
func withScratchStore(f func(weir.Store) error) error { return useAndClose(memory.New(), f) }

// client returns a client of s that logs to the console. onEvent may be nil.
func (a *app) client(s weir.Store, onEvent func(weir.Event)) *weir.Client {
	return weir.New(s, &weir.Config{Logger: a.console.logger(), OnEvent: onEvent})
}

// withExistingClient calls f with a client of the store, or of an empty scratch store if the store is missing.
func (a *app) withExistingClient(ctx context.Context, f func(*weir.Client) error) error {
	return a.withExistingStore(ctx, func(s weir.Store) error { return f(a.client(a.audited(s), nil)) })
}

// withClient calls f with a client of the store, which it creates if it is missing.
func (a *app) withClient(ctx context.Context, f func(*weir.Client) error) error {
	return a.withStore(ctx, func(s weir.Store) error { return f(a.client(a.audited(s), nil)) })
}

// tryOnScratchStore calls f with a client of a scratch store. Commands use it to have the library validate their
// arguments first, so that bad usage never creates the real store.
func tryOnScratchStore(f func(*weir.Client) error) error {
	return withScratchStore(func(s weir.Store) error { return f(weir.New(s, nil)) })
}
