-- The three products that earned most in each region.
WITH ranked AS (
    SELECT region, product, SUM(total) AS revenue,
           RANK() OVER (PARTITION BY region ORDER BY SUM(total) DESC) AS place
    FROM orders
    WHERE date BETWEEN '2026-07-01' AND '2026-09-30'
    GROUP BY region, product
)
SELECT region, product, revenue FROM ranked WHERE place <= 3 ORDER BY region, place;
