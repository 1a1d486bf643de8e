package samples

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"strings"

	"golang.org/x/text/encoding/charmap"
)

// returns is a table as a German Excel saves it.
func returns() []byte {
	return must(charmap.Windows1252.NewEncoder().Bytes([]byte(strings.Join([]string{
		"Rücksendung;Datum;Artikel;Grund;Betrag",
		"0071;14.07.2026;Wanderjacke;Größe zu klein;129,00 €",
		"0072;02.08.2026;Zelt für 2;\"Reißverschluss defekt; Foto liegt bei\";249,00 €",
		"0073;19.08.2026;Stirnlampe;Lieferung verspätet;27,90 €",
		"0074;08.09.2026;Tagesrucksack;Farbe gefällt nicht;64,50 €",
		"",
	}, "\r\n"))))
}

// totals is in a format that nothing but hex can show.
func totals(orders []order) []byte {
	data := []byte("TOTALS\x00\x01")
	for _, o := range orders[:64] {
		data = binary.LittleEndian.AppendUint32(append(data, o.id+o.region[:2]...), uint32(o.total*100))
	}
	return data
}

func zipOf(files []File) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, file := range files {
		if strings.HasPrefix(file.Path, "reports/") || strings.HasPrefix(file.Path, "charts/") {
			header := &zip.FileHeader{Name: file.Path, Method: zip.Deflate, Modified: made}
			header.SetMode(0o644)
			must(must(w.CreateHeader(header)).Write(file.Data))
		}
	}
	check(w.Close())
	return out.Bytes()
}

func tarOf(files []File) []byte {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	w := tar.NewWriter(compressed)
	for _, file := range files {
		if strings.HasPrefix(file.Path, "src/") || strings.HasPrefix(file.Path, "data/") {
			check(w.WriteHeader(&tar.Header{Name: file.Path, Size: int64(len(file.Data)), Mode: 0o644, ModTime: made}))
			must(w.Write(file.Data))
		}
	}
	check(w.Close())
	check(compressed.Close())
	return out.Bytes()
}
