package server

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/store/valid"
)

const tokenForm = "SECRET ROLE[,ROLE...] [QUEUE...] [name=NAME] [key=KEY] [# COMMENT]"

var (
	lineEnd = regexp.MustCompile(`\r\n|\r|\n`)
	// A queue can have any name. But a word with other punctuation is more likely meant as an
	// option, a pattern, a list or a comment, and a token must not grant what was not meant.
	plainQueue = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_.:/@+-]*$`)
	plainValue = regexp.MustCompile(`^[\pL\pM\pN_.:/@+%-]+$`)
)

// ParseTokens reads tokens, one to a line:
//
//	SECRET ROLE[,ROLE...] [QUEUE...] [name=NAME] [key=KEY] [# COMMENT]
//
// In a name or a key, %XX stands for a byte, as in a URL.
//
// It refuses text that has no token, or has anything that it does not understand. An error
// gives the line and the word by their numbers, since any word could be a secret.
func ParseTokens(text string) ([]Token, error) {
	var tokens []Token
	lineOf := map[string]int{} // by secret
	for i, line := range lineEnd.Split(text, -1) {
		words := strings.Fields(line)
		comment := slices.IndexFunc(words, func(word string) bool { return word[0] == '#' })
		if comment >= 0 {
			words = words[:comment]
		}
		if len(words) == 0 {
			continue
		}

		t, err := parseToken(words)
		if err == nil && lineOf[t.Secret] != 0 {
			err = fmt.Errorf("line %d has the same secret", lineOf[t.Secret])
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		lineOf[t.Secret] = i + 1
		tokens = append(tokens, t)
	}
	if tokens == nil {
		return nil, errors.New("there are no tokens; write a line of " + tokenForm + " for each")
	}
	return tokens, nil
}

func parseToken(words []string) (Token, error) {
	t := Token{Secret: words[0]}
	if len(words) == 1 {
		return t, errors.New("it has only one word; the form is " + tokenForm)
	}
	if strings.ContainsAny(t.Secret[:1], "\"'`") {
		return t, errors.New("the secret begins with a quote; write it without quotes")
	}
	for role := range strings.SplitSeq(words[1], ",") {
		t.Roles = append(t.Roles, Role(role))
	}
	err := t.check()
	if err != nil {
		return t, fmt.Errorf("%w; the form is %s", err, tokenForm)
	}

	for i, word := range words[2:] {
		if err := t.addWord(word); err != nil {
			return t, fmt.Errorf("word %d %w", i+3, err)
		}
	}
	return t, t.checkConfinement()
}

// addWord gives the token the queue or the option that a word names. Its error completes "word N".
func (t *Token) addWord(word string) error {
	option, text, hasValue := strings.Cut(word, "=")
	isOption := hasValue && (option == "name" || option == "key")
	if isOption {
		return t.setOption(option, text)
	}
	if !plainQueue.MatchString(word) || len(word) > valid.MaxName {
		return fmt.Errorf("is not a queue's name: %s", explainWord(word))
	}
	t.Queues = append(t.Queues, word)
	return nil
}

func (t *Token) setOption(option, text string) error {
	value, err := url.PathUnescape(text)
	switch {
	case text == "":
		return fmt.Errorf("has no %s after its =", option)
	case err != nil || !plainValue.MatchString(text) || valid.Name(option, value) != nil:
		return fmt.Errorf("is not a %s: it must be up to 255 bytes of letters, digits and _ . : / @ + -, "+
			"with no quotes; write any other character as in a URL, such as %%20 for a space", option)
	case option == "name" && t.Name == "":
		t.Name = value
	case option == "key" && t.Key == nil:
		t.Key = &value
	default:
		return fmt.Errorf("is a second %s, and a token can have only one", option)
	}
	return nil
}

// explainWord says what is wrong with a word that is not a plain name. It does not quote the
// word, which could be a secret.
func explainWord(word string) string {
	switch {
	case strings.Contains(word, "="):
		return "the only options are name=NAME and key=KEY, in lower case and with no space around the ="
	case strings.ContainsAny(word, "*?["):
		return "there are no patterns; name each queue, or none for all of them"
	case strings.Contains(word, ","):
		return "put spaces between queues, and commas without spaces between roles"
	case strings.ContainsAny(word, "\"'`“”‘’"):
		return "write it without quotes"
	case strings.Contains(word, "#"):
		return "put a space before the # of a comment"
	default:
		return "it must be up to 255 bytes of letters, digits and _ . : / @ + -, " +
			"and begin with a letter, a digit or _; a comment begins with #"
	}
}
