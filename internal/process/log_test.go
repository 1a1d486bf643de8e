package process

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// However output is cut into chunks, what is kept of it is in its place, and holds no secret.
func TestALogKeepsBothEndsWithSecretsMasked(t *testing.T) {
	const secret = "s3cr3t-value"
	for seed := range uint64(300) {
		random, text := rand.New(rand.NewPCG(seed, 0)), ""
		for range random.IntN(200) {
			text += []string{secret, "plain ", "s3cr", "\n"}[random.IntN(4)]
		}
		text += "." // A stream that ends with the start of a secret has that masked too.
		guest, log, secrets := Log{Head: 1 << 20}, Log{Head: 100, Tail: 100}, SecretsIn(map[string]string{"KEY": secret, "SHORT": "\n"}).Finder()
		for at := 0; at < len(text); {
			data := []byte(text[at:min(at+1+random.IntN(30), len(text))])
			guest.Append(Chunk{Offset: int64(at), At: time.Duration(at) * time.Millisecond, Data: data, Secrets: secrets.Find(data)})
			// The server reads on from the middle of what the guest has joined.
			next, _ := guest.Next(int64(at))
			log.Append(next)
			at += len(data)
		}
		want, kept := strings.ReplaceAll(text, secret, strings.Repeat("*", len(secret))), make([]bool, len(text))
		for _, chunk := range log.Masked() {
			for i, got := range chunk.Data {
				at := int(chunk.Offset) + i
				if kept[at] = true; got != want[at] {
					t.Fatalf("seed %d: byte %d is %q, want %q", seed, at, got, want[at])
				}
			}
		}
		if slices.Contains(kept[:min(100, len(kept))], false) || slices.Contains(kept[max(len(kept)-100, 0):], false) || log.Size() > 300 {
			t.Fatalf("seed %d: kept %d of %d bytes, or not the ends", seed, log.Size(), len(text))
		}
	}
}
