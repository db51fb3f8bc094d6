def pytest_addoption(parser):
    parser.addoption("--faults", type=int, default=30, help="How many random faults to throw.")
    parser.addoption("--seed", type=int, default=0, help="Chooses the random faults.")
