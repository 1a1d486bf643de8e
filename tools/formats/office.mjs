// Writes a document and a presentation into the current folder. Its argument is a picture.
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Document, ExternalHyperlink, FootnoteReferenceRun, ImageRun, Packer, Paragraph, TextRun } from "docx";

const picture = process.argv[2];

const item = (text, level, instance = 0) => new Paragraph({ text, numbering: { reference: "clauses", level, instance } });
const link = (text, address) => new ExternalHyperlink({ link: address, children: [new TextRun(text)] });
const levels = [
  { level: 0, format: "upperRoman", text: "Article %1" },
  { level: 1, format: "lowerLetter", text: "%1(%2)" },
];
const document = new Document({
  numbering: { config: [{ reference: "clauses", levels }] },
  footnotes: { 7: { children: [new Paragraph("Before tax.")] } },
  sections: [
    {
      children: [
        new Paragraph({ text: "Terms", heading: "Heading1" }),
        ...[item("a", 0), item("b", 1), item("c", 1), item("d", 0), item("e", 1), item("f", 0, 1)],
        new Paragraph({ children: [link("safe", "https://example.com/a"), link("unsafe", "javascript:alert(1)"), new FootnoteReferenceRun(7)] }),
        new Paragraph({ children: [new ImageRun({ type: "png", data: readFileSync(picture), transformation: { width: 300, height: 200 } })] }),
      ],
    },
  ],
});
writeFileSync("docx-js.docx", await Packer.toBuffer(document));

const show = new (createRequire(import.meta.url)("pptxgenjs"))();
const slide = show.addSlide();
const numbered = { bullet: { type: "number" }, breakLine: true };
slide.addText([{ text: "one", options: numbered }, { text: "two", options: { ...numbered, bold: true } }], { x: 0, y: 0, w: 3, h: 1 });
slide.addTable([["a", "b"]], { x: 0, y: 1 });
slide.addImage({ path: picture, x: 0, y: 2, w: 300 / 96, h: 2 });
slide.addNotes("Say this.");
await show.writeFile({ fileName: "pptxgenjs.pptx" });
