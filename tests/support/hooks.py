"""What the tests of hooks share."""

CARD = "4111111111111111"


def hook(**methods):
    return type("Policy", (), {name: staticmethod(method) for name, method in methods.items()})()
