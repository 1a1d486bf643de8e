package process

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestSettingsAreLeftAndAllElseIsMasked(t *testing.T) {
	const settings = `NODE_ENV=test PORT=3000 CI=true PYTHONPATH=/workspace LANG=en_US.UTF-8 LC_ALL=C.UTF-8
		TERM=xterm-256color TZ=America/New_York DEBIAN_FRONTEND=noninteractive LOG_LEVEL=DEBUG AWS_REGION=us-east-1
		PATH=/workspace/.venv/bin:/usr/local/bin:/usr/bin HOME=/home/user OUT=/workspace/out.csv TIMEOUT_MS=600000
		MAX_TOKENS=4096 TOKENIZERS_PARALLELISM=false AUTH_ENABLED=true MODEL=sample-4o-20260514 PYTHON_VERSION=3.13.1
		API_URL=https://api.example.com/v1 HTTP_PROXY=http://127.0.0.1:3128 NODE_OPTIONS=--max-old-space-size=4096`
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		if found := SecretsIn(map[string]string{name: value}); len(found) > 0 {
			t.Errorf("%s is masked", setting)
		}
	}
	const secrets = `K=tok-sample-123456 X=123456 GREETING=hello PIN=3000 DB_PASSWORD=test PGPASSWORD=true MYSQL_PWD=local
		API_KEY=/workspace NODE_ENV=sample-a1b2c3d4e5 MODE=tok-sample-123456 PORT=12345678901234 AUTH_MODE=opensesame
		DATABASE_URL=postgres://app:swordfish@db/app API_URL=https://example.com/hooks/quiet-otter
		API_URL=https://example.com/?k=1 PATH=/tmp/Zq8vLr2Xw9 HOME=/sAmPlE/wJalr USER=dana@example.com
		SECRET_LEVEL=123456 PYTHONPATH=0123456789abcdef0123`
	for secret := range strings.FieldsSeq(secrets) {
		name, value, _ := strings.Cut(secret, "=")
		if found := SecretsIn(map[string]string{name: value}); len(found) != 1 {
			t.Errorf("%s is not masked", secret)
		}
	}
}

func TestASecretIsMaskedInEachFormThatItIsPrintedIn(t *testing.T) {
	for _, c := range []struct{ value, text, want string }{
		{"tok-sample-123456\n", "key=tok-sample-123456 end", "key=[masked: K] end"},
		{" \ttok-sample-123456\r\n", "tok-sample-123456\n", "[masked: K]\n"},
		{"one  two\nsix", "one two six, one  two\r\nsix.", "[masked: K], [masked: K]."},
		{"first line\nsecond line", "> second line", "> [masked: K]"},
		{"Bearer a1b2c3d4e5", "Bearer of a1b2c3d4e5", "Bearer of [masked: K]"},
		{"postgres://app:swordfish@db/app", "app: swordfish", "app: [masked: K]"},
		{"postgres://postgres:postgres@db/app", "postgres is up", "postgres is up"},
		{`it's "a/b"`, `'it'\''s "a/b"' it's \"a/b\" it%27s%20%22a%2Fb%22`, `'[masked: K]' [masked: K] [masked: K]`},
		{"abab", "ababab abab", "[masked: K] [masked: K]"},
		{"tok-sample-123456", "echo tok-sample", "echo tok-sample"},
	} {
		if got := SecretsIn(map[string]string{"K": c.value}).Finder().Mask(c.text); got != c.want {
			t.Errorf("with %q, %q became %q, want %q", c.value, c.text, got, c.want)
		}
	}
}

func TestASecretThatALineAssignsIsMasked(t *testing.T) {
	for line, want := range map[string]string{
		`export API_KEY="a1b2c3d4e5"; run a1b2c3d4e5`:       `export API_KEY="[masked: API_KEY]"; run [masked: API_KEY]`,
		`run --token=a1b2c3d4e5&`:                           `run --token=[masked: token]&`,
		`API_KEY=$OTHER_KEY SORT_KEY=filename N=a1b2c3d4e5`: `API_KEY=$OTHER_KEY SORT_KEY=filename N=a1b2c3d4e5`,
		`python -c 'max(rows, key=operator.neg)'`:           `python -c 'max(rows, key=operator.neg)'`,
		`python -c 'Client(api_key=settings.api_key)'`:      `python -c 'Client(api_key=settings.api_key)'`,
		`python -c 'f(key=os.environ["K"], token=myToken)'`: `python -c 'f(key=os.environ["K"], token=myToken)'`,
	} {
		if got := (Spec{Line: []byte(line)}).Secrets().Finder().Mask(line); got != want {
			t.Errorf("%s became %s", line, got)
		}
	}
}

// Two streams are cut at random. What is kept has one label for each secret, and
// someone who follows live sees no more of one than the three bytes that prove nothing.
func TestASecretInPiecesGetsOneLabelAndNeverShows(t *testing.T) {
	const secret = "s3cr3t-value"
	secrets := SecretsIn(map[string]string{"KEY": secret})
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var printed, live, kept [2]string
		for range random.IntN(60) {
			printed[random.IntN(2)] += []string{secret + " ", "plain ", "s3cr3t!", "é\n"}[random.IntN(4)]
		}
		guest, stored := Log{Head: 1 << 20}, Log{Head: 1 << 20}
		finders := [2]*Finder{secrets.Finder(), secrets.Finder()}
		var watching, reading Labeller
		var offset int64
		for rest := printed; rest != [2]string{}; {
			stream := Stream(random.IntN(2))
			data := []byte(rest[stream][:min(1+random.IntN(9), len(rest[stream]))])
			if len(data) == 0 {
				continue
			}
			rest[stream] = rest[stream][len(data):]
			at := time.Duration(offset) * time.Millisecond
			guest.Append(Chunk{Offset: offset, Stream: stream, At: at, Data: data, Secrets: finders[stream].Find(data)})
			next, _ := guest.Next(offset)
			stored.Append(next)
			live[stream] += string(watching.Text(next.Masked()))
			offset = next.End()
		}
		for _, chunk := range stored.Masked() {
			kept[chunk.Stream] += string(reading.Text(chunk.Masked()))
		}
		for stream := range printed {
			if want := strings.ReplaceAll(printed[stream], secret, "[masked: KEY]"); kept[stream] != want {
				t.Fatalf("seed %d: kept %q, want %q", seed, kept[stream], want)
			}
			if shown := strings.ReplaceAll(live[stream], "s3cr3t!", ""); strings.Contains(shown, "s3cr") || strings.Contains(shown, "ue") {
				t.Fatalf("seed %d: a follower saw %q", seed, live[stream])
			}
		}
	}
}

func TestSpansFromAHostileGuestDoNoHarm(t *testing.T) {
	chunk := Chunk{Data: []byte("abcdef"), Hidden: true, Secrets: []Span{
		{From: 4, To: 1 << 40, Name: "\x1b" + strings.Repeat("n", 1000)}, {From: 3, To: 1}, {From: -9, To: 1}, {From: 99, To: 100},
	}}
	want := "[masked]bcd[masked: " + strings.Repeat("n", 63) + "]"
	for _, c := range []Chunk{chunk, chunk.Masked()} {
		if got := string(new(Labeller).Text(c)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
