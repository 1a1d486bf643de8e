"""Writes workbooks into the current folder, as agents do with XlsxWriter and openpyxl."""
import datetime

import openpyxl
import xlsxwriter
from openpyxl.utils.datetime import CALENDAR_MAC_1904

SCALED = '[>=1000000]$0.0,,"M";[>=1000]$0.0,"K";$0'
FORMATTED = [(45000, SCALED), (0.145, "0%"), (0, '#,##0;(#,##0);"-"'), (12, "[DBNum1]0"), (0.1 + 0.2, "General")]

with xlsxwriter.Workbook("xlsxwriter.xlsx") as book:
    sheet = book.add_worksheet("Formats")
    for column, (value, code) in enumerate(FORMATTED):
        sheet.write(0, column, value, book.add_format({"num_format": code}))
    sheet.write(1, 0, 45717, book.add_format({"num_format": 31}))
    sheet.write_datetime(1, 1, datetime.date(2026, 1, 2), book.add_format({"num_format": 14}))
    sheet.write_row(1, 2, [True, "one\rtwo", "_x000D_"])
    sheet = book.add_worksheet("Formulas")
    sheet.write_row(0, 0, ["=B1*C1", 6, 7])
    sheet.write_formula(0, 3, "=B1+C1", book.add_format({"num_format": "0.00"}), 13)
    sheet.write_array_formula("A2:B2", "{=B1:C1*2}")
    sheet.write(1, 2, 0)
    sheet.write_formula(1, 3, '=_xlfn.CONCAT("a","b")', None, "ab")
    chart = book.add_chart({"type": "bar"})
    chart.add_series({"values": "=Formulas!$B$1:$C$1"})
    book.add_chartsheet("Chart").set_chart(chart)
    secret = book.add_worksheet("Secret")
    secret.write_string("B2", "007")
    secret.hide()

# With constant_memory, strings are inline.
with xlsxwriter.Workbook("xlsxwriter-1904.xlsx", {"date_1904": True, "constant_memory": True}) as book:
    sheet = book.add_worksheet()
    sheet.write(0, 0, 10.632, book.add_format({"num_format": "[hh]:mm:ss"}))
    sheet.write_datetime(0, 1, datetime.date(2025, 3, 1), book.add_format({"num_format": "d mmm yyyy"}))
    sheet.write(0, 2, "one\rtwo")

for name, iso_dates, epoch in [("openpyxl", False, None), ("openpyxl-1904", False, CALENDAR_MAC_1904), ("openpyxl-iso", True, None)]:
    book = openpyxl.Workbook(iso_dates=iso_dates)
    book.epoch = epoch or book.epoch
    sheet = book.active
    for column, (value, code) in enumerate(FORMATTED, 1):
        sheet.cell(1, column, value).number_format = code
    sheet.append([datetime.datetime(2025, 3, 1, 14, 30), datetime.date(2025, 3, 1), "=A1*2", "#N/A"])
    sheet["B2"].number_format = 'yyyy"年"m"月"d"日"'
    book.save(name + ".xlsx")
