"""Run `rollup_topic.sql`, which fills a topic with one row for each user and day.

python examples/rollup_topic.py localhost:9092 log users
flink-isca run kafka://localhost:9092/users --output kafka://localhost:9092/personas \\
    --id user --time day --features actions,mean_seconds,cart_share,buy_share \\
    --set model.half_life=7d --set model.max_cluster_age=30d
"""

import argparse
from pathlib import Path
from string import Template

from pyflink.table import EnvironmentSettings, TableEnvironment

from flink_isca.java.jars import jars

parser = argparse.ArgumentParser()
for name in ("servers", "log", "users"):
    parser.add_argument(name)
parser.add_argument("--bounded", action="store_true", help="stop at the log's present end")
arguments = parser.parse_args()

tables = TableEnvironment.create(EnvironmentSettings.in_streaming_mode())
tables.get_config().set("pipeline.jars", ";".join(jar.as_uri() for jar in jars("connector")))
tables.get_config().set("parallelism.default", "1")
script = Template(Path(__file__).with_suffix(".sql").read_text())
end = "latest-offset" if arguments.bounded else "unbounded"
for statement in script.substitute(vars(arguments), end=end).split(";")[:-1]:
    tables.execute_sql(statement).wait()
