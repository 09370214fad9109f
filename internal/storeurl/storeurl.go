// Package storeurl keeps the password in a store's URL out of errors.
package storeurl

import (
	"cmp"
	"errors"
	"net/url"
	"strings"
)

var errMalformed = errors.New("the URL is malformed; percent-encode any of / ? # % @ or a space in its user, password or database")

// Check refuses a URL that cannot be parsed, and one in which a password's special
// character has ended the host early. The rest of that password would be taken for
// something else, and be shown. It does not look at the host, and passes text that is no URL.
func Check(text string) error {
	scheme, rest, isURL := strings.Cut(text, "://")
	if !isURL {
		return nil
	}
	end := strings.IndexAny(rest+"/", "/?#")
	user := rest[:strings.LastIndexByte(rest[:end], '@')+1]
	u, err := url.Parse(scheme + "://" + user + "host" + rest[end:])
	switch {
	case err != nil, strings.Contains(rest, "#"):
	case strings.Contains(cmp.Or(u.RawPath, u.Path), "@") && !strings.Contains(u.RawPath, "%40"):
	case user == "" && strings.Contains(rest[:end], ":") && strings.Contains(u.RawQuery, "@"):
	default:
		return nil
	}
	return errMalformed
}
