package preview

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/transform"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/preview/limit"
)

// Encoding is a way to read bytes as text. It is never guessed: text is UTF-8,
// unless its BOM or the reader says otherwise.
type Encoding struct {
	Name, Label string
	codec       encoding.Encoding
	// newline is one code unit. No other character holds it at a unit's boundary.
	newline, bom string
}

var utf8Encoding = Encoding{"utf-8", "UTF-8", unicode.UTF8, "\n", "\xef\xbb\xbf"}

// Encodings are those that a reader may choose.
var Encodings = []Encoding{
	utf8Encoding,
	{"windows-1252", "Windows-1252, ISO-8859-1 (Western)", charmap.Windows1252, "\n", ""},
	{"windows-1250", "Windows-1250 (Central European)", charmap.Windows1250, "\n", ""},
	{"windows-1251", "Windows-1251 (Cyrillic)", charmap.Windows1251, "\n", ""},
	{"windows-1253", "Windows-1253 (Greek)", charmap.Windows1253, "\n", ""},
	{"windows-1254", "Windows-1254, ISO-8859-9 (Turkish)", charmap.Windows1254, "\n", ""},
	{"windows-1255", "Windows-1255 (Hebrew)", charmap.Windows1255, "\n", ""},
	{"windows-1256", "Windows-1256 (Arabic)", charmap.Windows1256, "\n", ""},
	{"windows-1257", "Windows-1257 (Baltic)", charmap.Windows1257, "\n", ""},
	{"windows-1258", "Windows-1258 (Vietnamese)", charmap.Windows1258, "\n", ""},
	{"windows-874", "Windows-874 (Thai)", charmap.Windows874, "\n", ""},
	{"iso-8859-2", "ISO-8859-2 (Central European)", charmap.ISO8859_2, "\n", ""},
	{"iso-8859-3", "ISO-8859-3 (South European)", charmap.ISO8859_3, "\n", ""},
	{"iso-8859-4", "ISO-8859-4 (Baltic)", charmap.ISO8859_4, "\n", ""},
	{"iso-8859-5", "ISO-8859-5 (Cyrillic)", charmap.ISO8859_5, "\n", ""},
	{"iso-8859-6", "ISO-8859-6 (Arabic)", charmap.ISO8859_6, "\n", ""},
	{"iso-8859-7", "ISO-8859-7 (Greek)", charmap.ISO8859_7, "\n", ""},
	{"iso-8859-8", "ISO-8859-8 (Hebrew)", charmap.ISO8859_8, "\n", ""},
	{"iso-8859-10", "ISO-8859-10 (Nordic)", charmap.ISO8859_10, "\n", ""},
	{"iso-8859-13", "ISO-8859-13 (Baltic)", charmap.ISO8859_13, "\n", ""},
	{"iso-8859-14", "ISO-8859-14 (Celtic)", charmap.ISO8859_14, "\n", ""},
	{"iso-8859-15", "ISO-8859-15 (Western)", charmap.ISO8859_15, "\n", ""},
	{"iso-8859-16", "ISO-8859-16 (Romanian)", charmap.ISO8859_16, "\n", ""},
	{"koi8-r", "KOI8-R (Russian)", charmap.KOI8R, "\n", ""},
	{"koi8-u", "KOI8-U (Ukrainian)", charmap.KOI8U, "\n", ""},
	{"ibm437", "DOS 437 (US)", charmap.CodePage437, "\n", ""},
	{"ibm850", "DOS 850 (Western)", charmap.CodePage850, "\n", ""},
	{"ibm866", "DOS 866 (Cyrillic)", charmap.CodePage866, "\n", ""},
	{"macintosh", "Mac Roman", charmap.Macintosh, "\n", ""},
	{"gbk", "GBK (Simplified Chinese)", simplifiedchinese.GB18030, "\n", ""},
	{"big5", "Big5 (Traditional Chinese)", traditionalchinese.Big5, "\n", ""},
	{"shift_jis", "Shift JIS (Japanese)", japanese.ShiftJIS, "\n", ""},
	{"euc-jp", "EUC-JP (Japanese)", japanese.EUCJP, "\n", ""},
	{"euc-kr", "EUC-KR (Korean)", korean.EUCKR, "\n", ""},
	{"utf-16le", "UTF-16 LE", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "\n\x00", "\xff\xfe"},
	{"utf-16be", "UTF-16 BE", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "\x00\n", "\xfe\xff"},
	{"utf-32le", "UTF-32 LE", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), "\n\x00\x00\x00", "\xff\xfe\x00\x00"},
	{"utf-32be", "UTF-32 BE", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM), "\x00\x00\x00\n", "\x00\x00\xfe\xff"},
}

func encodingNamed(name string) (Encoding, error) {
	i := slices.IndexFunc(Encodings, func(e Encoding) bool { return e.Name == cmp.Or(name, utf8Encoding.Name) })
	if i < 0 {
		return Encoding{}, errs.Invalid("encoding %q is not one of those offered, such as windows-1252 or gbk", name)
	}
	return Encodings[i], nil
}

func encodingByBOM(head []byte) (Encoding, bool) {
	// Backwards, because UTF-32 LE's mark starts with that of UTF-16 LE.
	for _, e := range slices.Backward(Encodings) {
		if e.bom != "" && bytes.HasPrefix(head, []byte(e.bom)) {
			return e, true
		}
	}
	return Encoding{}, false
}

func (e Encoding) unit() int { return len(e.newline) }

// lineLength measures the first line of raw with its newline, or gives -1.
func (e Encoding) lineLength(raw []byte) int {
	for at := 0; ; at++ {
		i := bytes.Index(raw[at:], []byte(e.newline))
		if i < 0 {
			return -1
		}
		if at += i; at%e.unit() == 0 {
			return at + e.unit()
		}
	}
}

// continues reports whether raw starts inside a character, as far as the
// encoding lets one tell.
func (e Encoding) continues(raw []byte) bool {
	switch {
	case len(raw) < e.unit():
		return false
	case e.Name == utf8Encoding.Name:
		return !utf8.RuneStart(raw[0])
	case e.unit() == 2: // The second half of a surrogate pair.
		return raw[bytes.IndexByte([]byte(e.newline), 0)]&0xfc == 0xdc
	}
	return false
}

// decode reads raw. Unless that is whole, it leaves a last character that is cut.
func (e Encoding) decode(raw []byte, whole bool) (text []byte, used int, misread bool) {
	if e.Name == utf8Encoding.Name && utf8.Valid(raw) {
		return raw, len(raw), false
	}
	text = make([]byte, 3*len(raw)+utf8.UTFMax)
	// Decoders replace what is invalid, so the only error is the cut character.
	n, used, _ := e.codec.NewDecoder().Transform(text, raw, whole)
	return text[:n], used, e.misread(raw[:used], text[:n])
}

func (e Encoding) misread(raw, text []byte) bool {
	if e.Name == utf8Encoding.Name {
		return !utf8.Valid(raw)
	}
	return bytes.ContainsRune(text, utf8.RuneError)
}

// decoded streams the file as UTF-8, and tells the preview how that went.
func (s *renderer) decoded(raw io.Reader) io.Reader {
	s.out.Encoding = s.encoding
	return transform.NewReader(raw, watchedDecoder{s.encoding.codec.NewDecoder(), s.out})
}

type watchedDecoder struct {
	transform.Transformer
	out *Preview
}

func (d watchedDecoder) Transform(text, raw []byte, atEOF bool) (n, used int, err error) {
	n, used, err = d.Transformer.Transform(text, raw, atEOF)
	d.out.Misread = d.out.Misread || d.out.Encoding.misread(raw[:used], text[:n])
	return n, used, err
}

// wholeText reads all of a file that is no larger than limit.
func (s *renderer) wholeText(most int64) ([]byte, error) {
	if s.size > most {
		return nil, limit.TooBig("it is", most)
	}
	raw, err := s.read(s.start, most)
	if err != nil {
		return nil, err
	}
	text, _, misread := s.encoding.decode(raw, true)
	s.out.Encoding, s.out.Misread = s.encoding, misread
	if int64(len(text)) > most {
		return nil, limit.TooBig("as UTF-8 it is", most)
	}
	return text, nil
}
