-- Roll a topic of raw actions up to one row for each user and day.

CREATE TABLE log (
    `user` STRING,
    `time` TIMESTAMP(3),
    action STRING,
    `seconds` DOUBLE,
    WATERMARK FOR `time` AS `time` - INTERVAL '1' MINUTE
) WITH (
    'connector' = 'kafka',
    'properties.bootstrap.servers' = '${servers}',
    'topic' = '${log}',
    'scan.startup.mode' = 'earliest-offset',
    'scan.bounded.mode' = '${end}',
    'format' = 'json'
);

CREATE TABLE users (
    `user` STRING,
    `day` TIMESTAMP(3),
    actions BIGINT,
    mean_seconds DOUBLE,
    cart_share DOUBLE,
    buy_share DOUBLE
) WITH (
    'connector' = 'kafka',
    'properties.bootstrap.servers' = '${servers}',
    'topic' = '${users}',
    'format' = 'json'
);

-- A window writes each user once. A plain GROUP BY would write an update for every action,
-- and busy users would be learned many times over.
INSERT INTO users
SELECT
    `user`,
    window_start,
    COUNT(*),
    AVG(`seconds`),
    AVG(CAST(IF(action = 'cart', 1, 0) AS DOUBLE)),
    AVG(CAST(IF(action = 'buy', 1, 0) AS DOUBLE))
FROM TUMBLE(TABLE log, DESCRIPTOR(`time`), INTERVAL '1' DAY)
GROUP BY `user`, window_start, window_end;
