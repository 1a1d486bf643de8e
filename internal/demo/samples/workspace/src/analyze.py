"""Sum a quarter's orders by region and month."""

import argparse
import csv
import json
from collections import defaultdict
from datetime import date
from decimal import Decimal
from pathlib import Path


def read_orders(path: Path) -> list[dict]:
    # An order that was exported twice counts once.
    with path.open(newline="", encoding="utf-8") as file:
        return list({row["order"]: row for row in csv.DictReader(file)}.values())


def revenue_by_region(orders: list[dict]) -> dict:
    revenue = defaultdict(lambda: defaultdict(Decimal))
    for order in orders:
        month = date.fromisoformat(order["date"]).strftime("%B").lower()
        revenue[order["region"]][month] += Decimal(order["total"])
    return revenue


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("orders", type=Path)
    parser.add_argument("--out", type=Path, default=Path("reports"))
    args = parser.parse_args()

    orders = read_orders(args.orders)
    revenue = revenue_by_region(orders)
    args.out.mkdir(exist_ok=True)
    (args.out / "revenue.json").write_text(json.dumps(revenue, default=float, indent=2))

    total = sum(sum(months.values()) for months in revenue.values())
    print(f"{len(orders)} orders, ${total:,.0f}")


if __name__ == "__main__":
    main()
