package proxy

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/sandboard/sandboard/internal/outbound"
)

// minConcealed spares values such as a version, which would be found by chance in any answer.
const minConcealed = 8

// conceal overwrites the credentials in an answer, since some hosts repeat a request's headers in their errors.
func conceal(answer *http.Response, credentials []outbound.Credential) error {
	var secrets [][]byte
	for _, credential := range credentials {
		// What follows "Bearer" is often repeated alone.
		for word := range strings.FieldsSeq(credential.Value) {
			if len(word) >= minConcealed {
				secrets = append(secrets, []byte(word))
			}
		}
	}
	if len(secrets) == 0 {
		return nil
	}
	for _, values := range answer.Header {
		for i, value := range values {
			values[i] = string(overwrite([]byte(value), secrets))
		}
	}
	if answer.StatusCode != http.StatusSwitchingProtocols {
		answer.Body = &concealingBody{ReadCloser: answer.Body, secrets: secrets}
	}
	return nil
}

// overwrite works in place, and keeps the length.
func overwrite(data []byte, secrets [][]byte) []byte {
	for _, secret := range secrets {
		for at := 0; ; {
			i := bytes.Index(data[at:], secret)
			if i < 0 {
				break
			}
			at += i + copy(data[at+i:], bytes.Repeat([]byte("*"), len(secret)))
		}
	}
	return data
}

// concealingBody holds back only what could be the start of a secret, so that a stream of events still flows.
type concealingBody struct {
	io.ReadCloser
	secrets [][]byte
	// pending has been read, and its first clear bytes may be passed on.
	pending []byte
	clear   int
	err     error
}

func (b *concealingBody) Read(into []byte) (int, error) {
	for b.clear == 0 && b.err == nil {
		var n int
		n, b.err = b.ReadCloser.Read(into)
		b.pending = overwrite(append(b.pending, into[:n]...), b.secrets)
		b.clear = len(b.pending)
		if b.err == nil {
			b.clear -= b.begunAtEnd()
		}
	}
	n := copy(into, b.pending[:b.clear])
	b.pending = append(b.pending[:0], b.pending[n:]...)
	b.clear -= n
	if b.clear > 0 {
		return n, nil
	}
	return n, b.err
}

// begunAtEnd returns the length of the longest start of a secret that ends what is pending.
func (b *concealingBody) begunAtEnd() (longest int) {
	for _, secret := range b.secrets {
		for n := min(len(secret)-1, len(b.pending)); n > longest; n-- {
			if bytes.HasSuffix(b.pending, secret[:n]) {
				longest = n
			}
		}
	}
	return longest
}
