CREATE TABLE sales (quarter TEXT, region TEXT, orders INTEGER, revenue INTEGER);
INSERT INTO sales VALUES
    ('2030-Q1', 'North', 410, 48200), ('2030-Q1', 'South', 295, 31900), ('2030-Q1', 'West', 188, 22400),
    ('2030-Q2', 'North', 452, 53900), ('2030-Q2', 'South', 310, 33600), ('2030-Q2', 'West', 204, 25100),
    ('2030-Q3', 'North', 431, 50700), ('2030-Q3', 'South', 276, 29800), ('2030-Q3', 'West', 221, 27300),
    ('2030-Q4', 'North', 538, 64100), ('2030-Q4', 'South', 349, 38700), ('2030-Q4', 'West', 263, 33200);
