"""Writes a presentation into the current folder with python-pptx. Its argument is a picture."""
import sys

import pptx
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

show = pptx.Presentation()
box = (0, 0, 9525 * 300, 9525 * 200)

slide = show.slides.add_slide(show.slide_layouts[5])
slide.shapes.title.text = "Written first"
table = slide.shapes.add_table(2, 2, *box).table
table.cell(0, 0).merge(table.cell(0, 1))
for row, column, text in [(0, 0, "wide"), (1, 0, "a"), (1, 1, "b")]:
    table.cell(row, column).text = text
slide.shapes.add_picture(sys.argv[1], *box)
data = CategoryChartData()
data.categories = ["a"]
data.add_series("b", [1])
slide.shapes.add_chart(XL_CHART_TYPE.PIE, *box, data)
slide._element.set("show", "0")

slide = show.slides.add_slide(show.slide_layouts[1])
slide.shapes.title.text = "Shown first"
body = slide.placeholders[1].text_frame
body.text = "one\vline"
paragraph = body.add_paragraph()
paragraph.text, paragraph.level = "two", 1
slide.shapes.add_group_shape().shapes.add_textbox(*box).text = "grouped"
slide.notes_slide.notes_text_frame.text = "Say this."

order = show.slides._sldIdLst
order.insert(0, order[1])
show.save("python-pptx.pptx")
