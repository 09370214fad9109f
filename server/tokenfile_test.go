package server_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/server"
	"github.com/weir/weir/store/memory"
)

const lineSecret = "s3cret-0123456789abcdef"

func TestATokenLineEndsAtItsComment(t *testing.T) {
	for rest, want := range map[string][]string{
		" enqueue mail # billing service":   {"mail"},
		"\tenqueue\tmail\t#billing, a=b *":  {"mail"},
		" enqueue # mail":                   nil,
		" enqueue mail eu/sms:2 büro\r\n\r": {"mail", "eu/sms:2", "büro"},
	} {
		got := must(server.ParseTokens("  # the shop\r\n\n" + lineSecret + rest))
		live.Equal(t, rest, got, []server.Token{{Secret: lineSecret, Roles: []server.Role{server.Enqueue}, Queues: want}})
	}
}

func TestATokenLineCanHaveANameAndAKey(t *testing.T) {
	got := must(server.ParseTokens(lineSecret + " admin mail key=auth0%7Cbüro%201 name=ann@example.com sms # key=other"))
	live.Equal(t, "the tokens", got, []server.Token{{
		Secret: lineSecret,
		Roles:  []server.Role{server.Admin},
		Queues: []string{"mail", "sms"},
		Key:    new("auth0|büro 1"),
		Name:   "ann@example.com",
	}})
}

func TestWhatATokenLineCannotMeanIsRefused(t *testing.T) {
	for line, want := range map[string]string{
		"S enqueue mail Key=acme":    "word 4 is not a queue's name: the only options are",
		"S enqueue key = acme":       "word 4 is not a queue's name: the only options are",
		"S enqueue key= acme":        "word 3 has no key",
		"S enqueue key=a key=b":      "word 4 is a second key",
		"S enqueue name=a name=a":    "word 4 is a second name",
		"S enqueue key=a,b":          "word 3 is not a key",
		"S enqueue key=acme*":        "word 3 is not a key",
		`S enqueue key="acme"`:       "word 3 is not a key",
		"S enqueue key=100%":         "word 3 is not a key",
		"S enqueue name=a%0Ab":       "word 3 is not a name",
		"S read,work key=acme":       "work cannot be confined",
		"S metrics key=acme":         "cannot be confined",
		"S metrics mail":             "cannot be confined",
		"S enqueue acme.*":           "no patterns",
		"S enqueue *":                "no patterns",
		"S enqueue mail,sms":         "spaces between queues",
		"S enqueue ,read":            "between roles",
		`S enqueue "bulk mail"`:      "without quotes",
		`"S" enqueue`:                "without quotes",
		"S enqueue mail#billing":     "a space before the #",
		"S enqueue mail // billing":  "a comment begins with #",
		"S enqueue mail -- billing":  "a comment begins with #",
		"S enqueue mail ; billing":   "a comment begins with #",
		"S enqueue (billing)":        "word 3",
		"S enqueue ma\u200bil":       "word 3",
		"S enqueue caf\xe9":          "word 3",
		"S enqueue, read":            "invalid roles",
		"S Admin":                    "invalid roles",
		"S # admin":                  "only one word",
		"admin S":                    "invalid secret",
		"another-0123456789ab admin": "line 1 has the same secret",
	} {
		_, err := server.ParseTokens("another-0123456789ab read\r\n# comment\r" + strings.Replace(line, "S", lineSecret, 1))
		live.WantError(t, err, "line 3: ")
		live.WantError(t, err, want)
	}
}

// No error gives away a secret, and a token has nothing that was not a word before its line's comment.
func FuzzParseTokens(f *testing.F) {
	f.Add("", " admin\n# comment\n")
	f.Add("another-0123456789 read,work a b\r\n", " enqueue mail # billing")
	f.Add("another-0123456789 read ", "=")
	f.Add("admin ", "")
	f.Add("", " read key=a%20b mail name=shop")
	comments := regexp.MustCompile(`(^|[\s\v\x{85}\p{Z}])#[^\r\n]*`)
	f.Fuzz(func(t *testing.T, before, after string) {
		text := before + lineSecret + after
		tokens, err := server.ParseTokens(text)
		if err != nil {
			if strings.Contains(err.Error(), lineSecret) {
				t.Error(err)
			}
			return
		}
		must(server.New(memory.New(), &server.Config{Tokens: tokens}))
		var words []string
		keys := 0
		for _, token := range tokens {
			var roles []string
			for _, role := range token.Roles {
				roles = append(roles, string(role))
			}
			words = slices.Concat(words, []string{token.Secret, strings.Join(roles, ",")}, token.Queues)
			if token.Key != nil {
				keys++
			}
		}
		var written []string
		for line := range strings.FieldsFuncSeq(comments.ReplaceAllString(text, ""), func(r rune) bool { return r == '\r' || r == '\n' }) {
			for i, word := range strings.Fields(line) {
				switch {
				case i > 1 && strings.HasPrefix(word, "key="):
					keys--
				case i < 2 || !strings.HasPrefix(word, "name="):
					written = append(written, word)
				}
			}
		}
		live.Equal(t, "the words", words, written)
		live.Equal(t, "keys that were not written, or were not taken", keys, 0)
	})
}
