from flink_isca.cli import main

main()
