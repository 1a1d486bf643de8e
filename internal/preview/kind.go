package preview

import (
	"context"
	"errors"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/gabriel-vasile/mimetype"

	"github.com/sandboard/sandboard/internal/workspace"
)

// Kind is what a file is, in a word for the reader.
type Kind string

// The kinds.
const (
	KindText      Kind = "Text"
	KindBinary    Kind = "Binary"
	KindMarkdown  Kind = "Markdown"
	KindCSV       Kind = "Table"
	KindWorkbook  Kind = "Workbook"
	KindWord      Kind = "Document"
	KindSlides    Kind = "Slides"
	KindParquet   Kind = "Parquet"
	KindDatabase  Kind = "Database"
	KindJSON      Kind = "JSON"
	KindJSONLines Kind = "JSON Lines"
	KindNotebook  Kind = "Notebook"
	KindImage     Kind = "Image"
	KindSVG       Kind = "SVG"
	KindPDF       Kind = "PDF"
	KindAudio     Kind = "Audio"
	KindVideo     Kind = "Video"
	KindHTML      Kind = "HTML"
	KindZip       Kind = "Zip"
	KindTar       Kind = "Tar"
)

var extensions = map[Kind]string{
	KindText:      ".txt .log .out .err .py .js .ts .go .rs .java .c .h .sh .sql .yaml .yml .toml .ini .xml .css .r",
	KindMarkdown:  ".md .markdown",
	KindCSV:       ".csv .tsv .tab .psv",
	KindWorkbook:  ".xlsx .xlsm",
	KindWord:      ".docx .docm .dotx",
	KindSlides:    ".pptx .pptm .ppsx .potx",
	KindParquet:   ".parquet .parq",
	KindDatabase:  ".sqlite .sqlite3 .db3",
	KindJSON:      ".json .geojson .har",
	KindJSONLines: ".jsonl .ndjson",
	KindNotebook:  ".ipynb",
	KindImage:     ".png .jpg .jpeg .gif .webp .avif .bmp .ico",
	KindSVG:       ".svg",
	KindPDF:       ".pdf",
	KindAudio:     ".mp3 .wav .flac .ogg .oga .opus .m4a .aac",
	KindVideo:     ".mp4 .m4v .webm .mov .ogv .mkv",
	KindHTML:      ".html .htm",
	KindZip:       ".zip .jar .whl",
	KindTar:       ".tar .tgz .tar.gz .tbz2 .tar.bz2",
}

var kindByExtension = func() map[string]Kind {
	kinds := map[string]Kind{}
	for kind, list := range extensions {
		for extension := range strings.FieldsSeq(list) {
			kinds[extension] = kind
		}
	}
	return kinds
}()

// KindOfName is what a file's name says that it is, or "".
func KindOfName(name string) Kind {
	name = strings.ToLower(name)
	last := path.Ext(name)
	if kind, ok := kindByExtension[path.Ext(strings.TrimSuffix(name, last))+last]; ok {
		return kind
	}
	return kindByExtension[last]
}

// Rich reports whether the kind has a view of its own, beyond text and hex.
func (k Kind) Rich() bool { return k != KindText && k != KindBinary }

// Textual reports whether files of the kind are text.
func (k Kind) Textual() bool {
	switch k {
	case KindText, KindMarkdown, KindCSV, KindJSON, KindJSONLines, KindNotebook, KindSVG, KindHTML:
		return true
	}
	return false
}

func (k Kind) noun() string {
	switch k {
	case KindCSV, KindWorkbook, KindWord, KindDatabase, KindNotebook, KindZip, KindTar, KindVideo:
		return "a " + strings.ToLower(string(k))
	case KindImage, KindSVG:
		return "an image"
	case KindAudio, KindSlides:
		return strings.ToLower(string(k))
	}
	return string(k)
}

// mediaKinds are the types that a browser shows, none of which can run a script
// with our rights.
var mediaKinds = map[string]Kind{
	"image/png": KindImage, "image/apng": KindImage, "image/jpeg": KindImage, "image/gif": KindImage,
	"image/webp": KindImage, "image/avif": KindImage, "image/bmp": KindImage, "image/x-icon": KindImage,
	"audio/mpeg": KindAudio, "audio/wav": KindAudio, "audio/flac": KindAudio, "audio/ogg": KindAudio,
	"audio/aac": KindAudio, "audio/mp4": KindAudio, "audio/x-m4a": KindAudio,
	"video/mp4": KindVideo, "video/webm": KindVideo, "video/ogg": KindVideo, "video/quicktime": KindVideo,
	"video/x-m4v": KindVideo, "video/matroska": KindVideo, "video/x-matroska": KindVideo,
	"application/pdf": KindPDF,
}

// TypeSVG is the one content type from [MediaType] that is also a document.
const TypeSVG = "image/svg+xml"

// sniffedKinds are by the extension that the content suggests, for a name that says nothing, such as app.db.
var sniffedKinds = map[string]Kind{
	".xlsx": KindWorkbook, ".docx": KindWord, ".pptx": KindSlides, ".parquet": KindParquet, ".sqlite": KindDatabase, ".zip": KindZip, ".tar": KindTar,
}

// kind trusts content for media, and the name for the rest.
func (s *source) kind() Kind {
	named := KindOfName(s.file.Entry().Path.Name())
	if kind, _ := s.mediaType(); kind != "" {
		return kind
	}
	switch {
	case named != "":
		return named
	case s.looksLikeText():
		return KindText
	}
	for mime := mimetype.Detect(s.sniff()); mime != nil; mime = mime.Parent() {
		if kind, ok := sniffedKinds[mime.Extension()]; ok {
			return kind
		}
	}
	return KindBinary
}

func (s *source) mediaType() (Kind, string) {
	head, named := s.sniff(), KindOfName(s.file.Entry().Path.Name())
	switch {
	case named == KindSVG && s.looksLikeText():
		return KindSVG, TypeSVG
	case named.Textual() && s.looksLikeText():
		// Text may well start with the two or three letters that mark a format.
		return "", ""
	}
	for mime := mimetype.Detect(head); mime != nil; mime = mime.Parent() {
		kind, ok := mediaKinds[mime.String()]
		if ok && (kind == KindPDF || !s.looksLikeText() || !utf8.Valid(head)) {
			return kind, mime.String()
		}
	}
	return "", ""
}

func (s *renderer) media() (Body, error) {
	if kind, _ := s.mediaType(); kind == "" {
		return nil, errors.New("its content is not what its name says")
	}
	return Media{}, nil
}

// MediaType gives the content type under which a browser may show an image, a
// PDF, audio or video, and "" for any other file.
func MediaType(ctx context.Context, file workspace.File) (string, error) {
	s, err := newSource(ctx, file, "", false)
	if err != nil {
		return "", err
	}
	_, contentType := s.mediaType()
	return contentType, nil
}
