// Package envelope is the stored form of a value that a codec has sealed. It is part of the stored formats.
//
// An envelope is JSON, so that whatever carries or shows values needs no secret:
//
//	{"weir:sealed":"BASE64"}
//
// The string has what the codec has returned, followed by its CRC-32. The checksum protects nothing. It lets a
// program with no codec tell a sealed value that it is asked to pass on from a value that only looks like one.
package envelope

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"slices"
)

const (
	// Member is the name of an envelope's only member.
	Member = "weir:sealed"

	quotedMember = `"` + Member + `"`
	// allowance is how many bytes a codec may add to a value, without their counting against a limit.
	allowance = 1 << 10
)

var errDamaged = errors.New("its envelope is damaged")

// Wrap returns the envelope for what a codec has returned.
func Wrap(sealed []byte) []byte {
	summed := binary.BigEndian.AppendUint32(slices.Clip(sealed), crc32.ChecksumIEEE(sealed))
	data := make([]byte, 0, len(quotedMember+`{:""}`)+base64.StdEncoding.EncodedLen(len(summed)))
	data = append(data, `{`+quotedMember+`:"`...)
	data = base64.StdEncoding.AppendEncode(data, summed)
	return append(data, `"}`...)
}

// Is reports whether a JSON value has the shape of an envelope. For most others it reads only a few bytes.
func Is(data []byte) bool {
	_, isEnvelope := contentOf(data)
	return isEnvelope
}

// contentOf returns an envelope's string, with its quotes. It allows the white space that another program may add.
func contentOf(data []byte) (quoted []byte, isEnvelope bool) {
	for _, token := range [...]string{"{", quotedMember, ":"} {
		data, isEnvelope = bytes.CutPrefix(bytes.TrimSpace(data), []byte(token))
		if !isEnvelope {
			return nil, false
		}
	}
	quoted = bytes.TrimSpace(bytes.TrimSuffix(data, []byte("}")))
	isString := len(quoted) >= 2 && quoted[0] == '"' && bytes.IndexByte(quoted[1:], '"') == len(quoted)-2
	return quoted, isString
}

// Unwrap is the inverse of [Wrap].
func Unwrap(data []byte) ([]byte, error) {
	quoted, isEnvelope := contentOf(data)
	var summed []byte
	if !isEnvelope || json.Unmarshal(quoted, &summed) != nil || len(summed) < crc32.Size {
		return nil, errDamaged
	}
	sealed, sum := summed[:len(summed)-crc32.Size], summed[len(summed)-crc32.Size:]
	if binary.BigEndian.Uint32(sum) != crc32.ChecksumIEEE(sealed) {
		return nil, errDamaged
	}
	return sealed, nil
}

// Size returns how many bytes a value counts for against a limit. For an envelope that leaves out what sealing has
// added, so a value that is within a limit still is once it has been sealed.
func Size(data []byte) int {
	if !Is(data) {
		return len(data)
	}
	const padding = 2 // at most
	summed := base64.StdEncoding.DecodedLen(len(data)-len(quotedMember+`{:""}`)) - padding
	return max(0, summed-crc32.Size-allowance)
}

// MaxLen returns the length of the longest value whose [Size] is within a limit.
func MaxLen(limit int) int {
	const slack = 2 * 3 // for the padding and the rounding in Size
	return len(quotedMember+`{:""}`) + base64.StdEncoding.EncodedLen(limit+allowance+crc32.Size+slack)
}
