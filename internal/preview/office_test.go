package preview

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/preview/office"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// sketch writes blocks much as Markdown, one to a line.
func sketch(blocks []office.Block) string {
	var lines []string
	for _, block := range blocks {
		line := block.Section + strings.Repeat("#", block.Heading) + strings.Repeat(">", block.Level) + block.Label
		if line != "" {
			line += " "
		}
		for _, run := range block.Runs {
			line += sketchRun(run)
		}
		for _, row := range block.Table {
			line += "["
			for _, cell := range row.Cells {
				line += map[bool]string{true: "^"}[cell.Continued] + sketch(cell.Blocks) + strings.Repeat("|", cell.Columns)
			}
			line += "]"
		}
		lines = append(lines, strings.TrimSpace(line))
	}
	return strings.Join(lines, "\n")
}

func sketchRun(run office.Run) string {
	mark := map[office.Style]string{office.Bold: "*", office.Raised: "^", office.Inserted: "+", office.Deleted: "-"}[run.Style]
	switch {
	case run.Picture != nil:
		same := bytes.Equal(run.Picture.Data, []byte(sample("charts/revenue.png")))
		return fmt.Sprint("{", run.Picture.MediaType, " ", run.Picture.Width, " ", same, "}")
	case run.Remark != "":
		return "{" + run.Remark + "}"
	case run.Link != "":
		return run.Text + "<" + run.Link + ">"
	}
	return mark + run.Text + mark
}

func wantSketch(t *testing.T, blocks []office.Block, lines ...string) {
	t.Helper()
	if got, want := sketch(blocks), strings.Join(lines, "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

const samplePicture = "{image/png 300 true}"

func TestADocumentFromPythonDocx(t *testing.T) {
	t.Parallel()
	p := render(t, writtenByPython(t, "documents.py", "docx")("python-docx.docx"), Options{})
	wantSketch(t, bodyOf[*Word](t, p).Blocks, "# Report", "Revenue was *$5*\tper m^2^", "## 销量", "• a", "1. b", "between", "2. c",
		"[wide|||][tall|[inner|]||][^||last|]", samplePicture, "Pay -10-+20+", "Headers", "Confidential")
	wantText(t, notesOf(p), "tracked changes")
}

func TestSlidesFromPythonPptx(t *testing.T) {
	t.Parallel()
	slides := bodyOf[*Slides](t, render(t, writtenByPython(t, "slides.py", "pptx")("python-pptx.pptx"), Options{})).Slides
	wantSketch(t, slides[0].Blocks, "# Shown first", "• one\nline", ">• two", "grouped")
	wantSketch(t, slides[0].Notes, "Say this.")
	wantSketch(t, slides[1].Blocks, "# Written first", "[wide||][a|b|]", samplePicture, "{Chart (not shown)}")
	if len(slides) != 2 || slides[0].Hidden || !slides[1].Hidden {
		t.Errorf("got %+v", slides)
	}
}

func TestOfficeFilesFromJavaScriptLibraries(t *testing.T) {
	t.Parallel()
	file := writtenBy(t, testenv.Node(t, nil, testenv.Tool(t, "formats", "office.mjs")))
	wantSketch(t, bodyOf[*Word](t, render(t, file("docx-js.docx"), Options{})).Blocks,
		"# Terms", "Article I a", ">I(a) b", ">I(b) c", "Article II d", ">II(a) e", "Article I f",
		"safe<https://example.com/a>unsafe{links to javascript:alert(1)}^[1]^", samplePicture, "Footnotes", "[1] Before tax.")
	slide := bodyOf[*Slides](t, render(t, file("pptxgenjs.pptx"), Options{})).Slides[0]
	wantSketch(t, slide.Blocks, "1. one", "2. *two*", "[a|b|]", samplePicture)
	wantSketch(t, slide.Notes, "Say this.")
}

func docxOf(body string, more ...string) string {
	parts := map[string]string{"word/document.xml": "<document><body>" + body + "</body></document>"}
	for i := 0; i < len(more); i += 2 {
		parts[more[i]] = more[i+1]
	}
	return zipOf(parts)
}

// pptxOf shows one slide so many times.
func pptxOf(shapes string, times int) string {
	return zipOf(map[string]string{
		"ppt/presentation.xml":            `<presentation><sldIdLst>` + strings.Repeat(`<sldId id="9" r:id="s"/>`, times) + `</sldIdLst></presentation>`,
		"ppt/_rels/presentation.xml.rels": `<Relationships><Relationship Id="s" Target="slide.xml"/></Relationships>`,
		"ppt/slide.xml":                   `<sld><cSld><spTree>` + shapes + `</spTree></cSld></sld>`,
	})
}

func TestWhatWordWrapsTextInIsReadOnce(t *testing.T) {
	box := `<txbxContent><p><r><t>boxed</t></r></p></txbxContent>`
	wantSketch(t, show[*Word](t, "a.docx", docxOf(
		`<sdt><sdtContent><p><r><instrText>PAGE</instrText></r><fldSimple><r><t>7</t></r></fldSimple><smartTag><r><noBreakHyphen/><t>8</t></r></smartTag></p></sdtContent></sdt>`+
			`<p><r><AlternateContent><Choice><drawing>`+box+`</drawing></Choice><Fallback><pict>`+box+`</pict></Fallback></AlternateContent></r></p>`+
			`<p><oMath><f><num><r><t>1</t></r></num><den><r><t>2</t></r></den></f></oMath></p>`), Options{}).Blocks,
		"7-8", "boxed", "{Equation, without its layout: 1 2}")
}

func TestPagesOfADocumentHoldEveryPartOnce(t *testing.T) {
	var body, want, got strings.Builder
	filler := strings.Repeat("x", 30<<10)
	for i := 1; i <= 50; i++ {
		fmt.Fprintf(&body, `<p><pPr><numPr><numId val="1"/></numPr></pPr><r><t>%s</t></r></p>`, filler)
		fmt.Fprintf(&want, "%d)", i)
	}
	body.WriteString("<tbl>")
	for i := range 50 {
		fmt.Fprintf(&body, `<tr><tc><p><r><t>%d%s</t></r></p></tc></tr>`, i, filler)
		fmt.Fprintf(&want, "[%d|]", i)
	}
	data := docxOf(body.String()+"</tbl>",
		"word/_rels/document.xml.rels", `<Relationships><Relationship Type="x/numbering" Target="n.xml"/></Relationships>`,
		"word/n.xml", `<numbering><abstractNum abstractNumId="0"><lvl><start val="1"/><lvlText val="%1)"/></lvl></abstractNum><num numId="1"><abstractNumId val="0"/></num></numbering>`)
	pages := 0
	for next := 1; next > 0; pages++ {
		page := show[*Word](t, "a.docx", data, Options{Row: next})
		got.WriteString(strings.NewReplacer("x", "", "\n", "", " ", "").Replace(sketch(page.Blocks)))
		next = page.Next
	}
	if got.String() != want.String() || pages != 3 {
		t.Errorf("%d pages hold %s", pages, &got)
	}
}

func TestADocumentSaysWhatItCannotShow(t *testing.T) {
	const first = `<p><r><t>first</t></r></p>`
	for body, why := range map[string]string{
		"<p><r><<":                          "is damaged",
		strings.Repeat("<p>", 200):          "limit of 100 levels",
		strings.Repeat("<sdt>", 200):        "limit of 100 levels",
		"<p>" + strings.Repeat("<r/>", 1e5): "larger than the limit of 16 MiB",
	} {
		p := render(t, fileOf("a.docx", docxOf(first+body)), Options{})
		wantSketch(t, bodyOf[*Word](t, p).Blocks, "first")
		wantText(t, notesOf(p), "The rest is not shown", why)
	}
	picture := func(id string) string { return `<p><r><drawing><blip r:embed="` + id + `"/></drawing></r></p>` }
	wantSketch(t, show[*Word](t, "a.docx", docxOf(picture("far")+picture("big")+picture("page")+picture("none"),
		"word/big.png", strings.Repeat("\x00", office.MaxPictureBytes+1), "word/page.png", "<html><script>alert(1)</script>",
		"word/_rels/document.xml.rels", `<Relationships><Relationship Id="far" Target="https://example.com/a.png" TargetMode="External"/>
			<Relationship Id="big" Target="big.png"/><Relationship Id="page" Target="page.png"/></Relationships>`), Options{}).Blocks,
		"{Picture (not loaded: it is outside the file)}", "{Picture (too large to show)}", "{Picture (in a format that browsers lack)}", "{Picture (missing or damaged)}")
}

func TestSlidesArePagedAndADamagedOneSaysSo(t *testing.T) {
	data := pptxOf(`<sp><txBody><p><r><t>a</t></r></p></txBody></sp>`, 70)
	first, last := show[*Slides](t, "a.pptx", data, Options{}), show[*Slides](t, "a.pptx", data, Options{Row: 51})
	if len(first.Slides) != 50 || first.Next != 51 || len(last.Slides) != 20 || last.Next != 0 || last.Slides[19].Number != 70 {
		t.Errorf("the pages are %+v and %+v", first.Extent, last.Extent)
	}
	wantSketch(t, show[*Slides](t, "a.pptx", pptxOf("<<", 1), Options{}).Slides[0].Blocks, "{This slide cannot be read: ppt/slide.xml is damaged}")
}

func TestNoLinkLosesItsAddressAndNoListItsDepth(t *testing.T) {
	field := func(kind string) string { return `<r><fldChar fldCharType="` + kind + `"/></r>` }
	word := show[*Word](t, "a.docx", docxOf(
		`<p><hyperlink r:id="web" anchor="part"><r><t>a</t></r></hyperlink><hyperlink r:id="file"><r><t>b</t></r></hyperlink></p>`+
			`<p>`+field("begin")+`<r><instrText> HYPERLINK "https://example.com/f" </instrText></r>`+field("separate")+`<r><t>c</t></r>`+field("end")+`<r><t>d</t></r></p>`+
			`<p><pPr><pStyle val="two"/></pPr><r><t>e</t></r></p>`,
		"word/_rels/document.xml.rels", `<Relationships><Relationship Id="web" Target="https://example.com/" TargetMode="External"/>
			<Relationship Id="file" Target="file:///c/a.xlsx" TargetMode="External"/><Relationship Id="s" Type="x/styles" Target="styles.xml"/></Relationships>`,
		"word/styles.xml", `<styles><style styleId="two"><name val="List Bullet 2"/></style></styles>`,
	), Options{})
	wantSketch(t, word.Blocks, "a<https://example.com/#part>b{links to file:///c/a.xlsx}", "c<https://example.com/f>d", "> e")
}

func TestASlidesCommentsAndASheetsChartGoWithAWord(t *testing.T) {
	slides := show[*Slides](t, "a.pptx", zipOf(map[string]string{
		"ppt/presentation.xml":            `<presentation><sldIdLst><sldId id="9" r:id="s"/></sldIdLst></presentation>`,
		"ppt/_rels/presentation.xml.rels": `<Relationships><Relationship Id="s" Target="slide.xml"/></Relationships>`,
		"ppt/slide.xml":                   `<sld/>`,
		"ppt/_rels/slide.xml.rels":        `<Relationships><Relationship Id="c" Type="x/comments" Target="comments.xml"/></Relationships>`,
		"ppt/comments.xml":                `<cmLst><cm><text>old</text></cm><cm><txBody><p><r><t>new</t></r></p></txBody></cm></cmLst>`,
	}), Options{})
	wantSketch(t, slides.Slides[0].Comments, "old", "new")

	sheet := show[*Table](t, "a.xlsx", zipOf(map[string]string{
		"xl/workbook.xml":            `<workbook><sheets><sheet name="One" r:id="r1"/></sheets></workbook>`,
		"xl/_rels/workbook.xml.rels": `<Relationships><Relationship Id="r1" Type="x/worksheet" Target="sheet.xml"/></Relationships>`,
		"xl/sheet.xml":               `<worksheet><sheetData/></worksheet>`,
		"xl/_rels/sheet.xml.rels":    `<Relationships><Relationship Id="d" Type="x/drawing" Target="drawing.xml"/></Relationships>`,
	}), Options{})
	wantText(t, sheet.NoRows, "charts or pictures")
}
