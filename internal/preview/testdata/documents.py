"""Writes documents into the current folder with python-docx. Its argument is a picture."""
import sys

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

document = docx.Document()
document.add_heading("Report", 0)
paragraph = document.add_paragraph("Revenue was ")
paragraph.add_run("$5").bold = True
paragraph.add_run("\tper m")
paragraph.add_run("2").font.superscript = True
document.add_heading("销量", 2)
for text, style in [("a", "List Bullet"), ("b", "List Number"), ("between", None), ("c", "List Number")]:
    document.add_paragraph(text, style)
table = document.add_table(3, 3)
table.cell(0, 0).merge(table.cell(0, 1)).text = "wide"
table.cell(1, 0).merge(table.cell(2, 0)).text = "tall"
table.cell(1, 1).add_table(1, 1).cell(0, 0).text = "inner"
table.cell(2, 2).text = "last"
document.add_picture(sys.argv[1], width=9525 * 300)
changed = document.add_paragraph("Pay ")._p
changed.append(parse_xml(f'<w:del {nsdecls("w")}><w:r><w:delText>10</w:delText></w:r></w:del>'))
changed.append(parse_xml(f'<w:ins {nsdecls("w")}><w:r><w:t>20</w:t></w:r></w:ins>'))
document.sections[0].header.paragraphs[0].text = "Confidential"
document.save("python-docx.docx")
