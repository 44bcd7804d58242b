"""What only the tests share."""


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore::pixmetrics.PixmetricsWarning")  # most test images are tiny
